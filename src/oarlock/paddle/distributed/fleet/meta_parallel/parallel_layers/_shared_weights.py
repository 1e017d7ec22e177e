"""Weights of which several stages of a pipeline have a copy each."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from oarlock.distributed import averaging
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distributed.communication._collectives import all_reduce
from oarlock.paddle.distributed.communication.group import Group
from oarlock.paddle.nn.layer.layers import Layer
from oarlock.paddle.tensor.creation import zeros_like
from oarlock.runtime.tensor import state


class SharedWeights:
    """Each copy gets the sum of all their gradients, so that optimizers move them alike.

    They are also overwritten with the first after a step, since one stage may compile its optimizer before
    another, and then rounds differently.
    """

    def __init__(self) -> None:
        self._shares: list[tuple[Layer, Sequence[str], Group]] = []
        self._may_differ = False

    def add(self, layer: Layer, names: Sequence[str], holders: Group) -> None:
        """The stages add theirs in one order."""
        self._shares.append((layer, names, holders))
        for name in names:
            if not isinstance(weight := getattr(layer, name, None), Tensor):
                raise ValueError(f"SharedLayerDesc: {type(layer).__name__} has no weight {name!r} to share")
            weight.is_firstly_shared = holders.rank == 0  # type: ignore[attr-defined]

    def _weights(self) -> list[tuple[Any, Group]]:
        """A program may replace a layer's weight."""
        return [(getattr(layer, name), holders) for layer, names, holders in self._shares for name in names]

    def equalize(self) -> None:
        for weight, holders in self._weights():
            weight.is_firstly_shared = holders.rank == 0
            averaging.equalize([weight], holders._peers)
        self._may_differ = False

    def compare_keys(self, model: Layer) -> None:
        """An optimizer names a weight's state after the first of its keys, which another stage may have."""
        for weight, holders in self._weights():
            own = min((key for key, x in model.state_dict().items() if x is weight), default=None)
            keys = holders._peers.gathered_objects(own, "naming a shared weight")
            if own is not None:
                weight._own_and_first_key = own, min(key for key in keys if key is not None)

    def sum_gradients(self) -> None:
        with state.grad_mode(False):
            for weight, holders in self._weights():
                if not weight.stop_gradient:
                    all_reduce(_gradient(weight), group=holders)

    @contextlib.contextmanager
    def in_use(self, training: bool) -> Iterator[None]:
        """Around a batch."""
        if self._may_differ:
            self.equalize()
        for weight, holders in self._weights() if training else ():
            if holders.rank > 0 and not weight.stop_gradient:
                _gradient(weight).zero_()  # what earlier batches left must enter the sum once
        yield
        if training:
            self.sum_gradients()
            self._may_differ = True


def _gradient(weight: Any) -> Tensor:
    """Zeros are put in for none, since a stage may have had no use for the weight."""
    slot = "main_grad" if hasattr(weight, "main_grad") else "grad"
    if getattr(weight, slot) is None:
        setattr(weight, slot, zeros_like(weight, "float32" if slot == "main_grad" else None))
    gradient: Tensor = getattr(weight, slot)
    return gradient
