"""What part of which tensor a leaf of a state dict is on this rank."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from oarlock.distributed import job
from oarlock.distributed.sharded import Sharded
from oarlock.formats.checkpoints import contents
from oarlock.formats.checkpoints.contents import Keys
from oarlock.formats.files import about
from oarlock.paddle._core.sharded_weight import ShardedWeight
from oarlock.paddle._tensor import Tensor
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.dispatch import value_of
from oarlock.sharding.boxes import Box, Ints


@dataclass
class Holding:
    tensor: Any  # a Tensor or an array
    shape: Ints  # of the whole
    box: Box | None  # None outside the tensor's mesh
    span: tuple[int, int] | None = None  # of the box's elements, if it holds them as a vector
    by_hand: bool = False

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.tensor.dtype.numpy if isinstance(self.tensor, Tensor) else self.tensor.dtype  # type: ignore[no-any-return]

    @property
    def name(self) -> str | None:
        """A parameter's own, after which its optimizer's state is named."""
        return self.tensor.name if getattr(self.tensor, "_is_parameter", False) else None


def _is_tensor(leaf: Any) -> bool:
    if isinstance(leaf, np.ndarray):
        return leaf.dtype.kind not in "MOSUm" and leaf.dtype.names is None
    return isinstance(leaf, Tensor | ShardedWeight)


def _is_sharded(leaf: Any) -> bool:
    return isinstance(leaf, Tensor) and isinstance(value_of(leaf), Sharded)


def leaves_of(name: str, state_dict: Any) -> Iterator[tuple[Keys, Any]]:
    """With a `Holding` for each tensor."""
    if not isinstance(state_dict, Mapping):
        raise TypeError(f"{name}: the state must be a dict, not {type(state_dict).__name__}")
    if state.current_trace() is not None:
        raise RuntimeError(f"{name}: works in dynamic mode only")
    for keys, leaf in contents.flattened(state_dict, _is_tensor):
        if isinstance(leaf, ShardedWeight) and leaf._is_whole and _is_sharded(leaf.local_tensor):
            leaf = leaf.local_tensor  # which knows its own layout
        if isinstance(leaf, ShardedWeight):
            with about(repr(contents.key_of(keys))):
                leaf = Holding(
                    leaf.local_tensor, Box.whole(leaf.global_shape).shape, *leaf._box(), by_hand=True
                )
            if leaf.box and isinstance(value := value_of(leaf.tensor), Sharded):  # sharding cuts it again
                own = value.layout.box(leaf.tensor._shape, job.rank())
                leaf.box = Box.of([*map(operator.add, leaf.box.offset, own.offset)], own.shape)
        elif isinstance(leaf, Tensor) and isinstance(value := value_of(leaf), Sharded):
            box = None if value.piece is None else value.layout.box(leaf._shape, job.rank())
            leaf = Holding(leaf, leaf._shape, box)
        elif _is_tensor(leaf):
            leaf = Holding(leaf, tuple(leaf.shape), Box.whole(leaf.shape))
        yield keys, leaf
