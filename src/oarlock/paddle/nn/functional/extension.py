"""Masks and beams of sequences."""

from __future__ import annotations

from typing import Any

from oarlock.graph import dtypes, sizes
from oarlock.ops import indexing
from oarlock.paddle._core.arguments import Name, integer, shape_of
from oarlock.paddle._core.call import call, converted, expanded, never_empty
from oarlock.paddle._core.checks import ids_below
from oarlock.paddle._core.dtypes import DTypeLike, as_dtype
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn._recurrence import scan
from oarlock.paddle.tensor.creation import arange
from oarlock.runtime.tensor.data_sizes import count_of
from oarlock.runtime.tensor.placement import follows_inputs

__all__ = ["gather_tree", "sequence_mask"]


@follows_inputs
def sequence_mask(x: Tensor, maxlen: Any = None, dtype: DTypeLike = "int64", name: Name = None) -> Tensor:
    """For each length in `x`, that many ones and then zeros, up to `maxlen` or else the longest."""
    shape_of("sequence_mask", x)
    lengths = converted(x.ceil() if x.is_floating_point() else x, dtypes.int64)
    width = -1 if maxlen is None else integer("sequence_mask", "maxlen", maxlen)
    if sizes.surely_less(width, 0):
        width = count_of(never_empty(lengths.flatten(), 0, 0).max().clip(0))
    return converted(arange(width) < lengths[..., None], as_dtype(dtype))


@follows_inputs
def gather_tree(ids: Tensor, parents: Tensor) -> Tensor:
    """Each last beam's whole sequence, from the `[steps, batch, beams]` ids and parents of a beam search."""
    shape = shape_of("gather_tree", ids, 3)
    if not sizes.shapes_agree(shape, shape_of("gather_tree", parents)):
        raise ValueError(f"gather_tree: ids have shape {ids.shape}, but parents {parents.shape}")

    def step_back(rows: Any, beams: Tensor) -> Any:
        beams = ids_below("gather_tree", "parents", beams, shape[2])
        return [call(indexing.take_along_axis, row, beams, axis=1) for row in rows]

    last_beams = expanded(arange(shape[2], dtype=parents.dtype), shape[1:])
    paths: Tensor = scan(step_back, (ids, parents), last_beams, None, True)[0]
    return paths
