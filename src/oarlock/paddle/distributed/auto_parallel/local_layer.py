"""A layer that works on this rank's pieces, amid sharded tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._core.nests import leaves, refilled
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distributed.auto_parallel.api import dtensor_from_local, dtensor_to_local
from oarlock.paddle.distributed.auto_parallel.placement_type import Placement
from oarlock.paddle.distributed.auto_parallel.process_mesh import ProcessMesh
from oarlock.paddle.nn.layer.layers import Layer

_Place = tuple[ProcessMesh, Sequence[Placement]]


class LocalLayer(Layer):
    """`forward` gets and gives plain pieces. `out_dist_attrs` has the mesh and placements of each result.

    `grad_dist_attrs` has those of each input's gradient, or None where they are the input's own.
    """

    def __init__(self, out_dist_attrs: Sequence[_Place], grad_dist_attrs: Sequence[_Place | None]) -> None:
        super().__init__()
        self.out_dist_attrs, self.grad_dist_attrs = out_dist_attrs, grad_dist_attrs

    def __call__(self, *inputs: Any, **kwargs: Any) -> Any:
        _require_one_each("inputs", inputs, self.grad_dist_attrs)
        outputs = super().__call__(*map(_local, inputs, self.grad_dist_attrs), **kwargs)
        _require_one_each("results", leaves(outputs), self.out_dist_attrs)
        return refilled(
            outputs, (dtensor_from_local(x, *at) for x, at in zip(leaves(outputs), self.out_dist_attrs))
        )


def _local(x: Any, gradient: _Place | None) -> Any:
    if not isinstance(x, Tensor) or not x.is_dist():
        return x
    return dtensor_to_local(x, *(gradient or (x.process_mesh, x.placements)))


def _require_one_each(what: str, tensors: Sequence[Any], places: Sequence[Any]) -> None:
    if len(tensors) != len(places):
        raise ValueError(f"LocalLayer: has placements for {len(places)} {what}, but there are {len(tensors)}")


__getattr__ = attribute_reader(__name__)
