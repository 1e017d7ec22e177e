"""Takes a live tensor's pieces from one layout to another."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from oarlock.devices import Device
from oarlock.distributed import job
from oarlock.distributed.flights import Flight, untaped
from oarlock.graph import Array, TensorType, dtypes
from oarlock.ops.collectives import all_to_all
from oarlock.ops.movement import concat, strided_slice
from oarlock.runtime.lazy.values import Lazy, Scalar
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.base import TensorBase, wrap
from oarlock.runtime.tensor.dispatch import value_of
from oarlock.sharding.boxes import Box, Ints, Move, plan
from oarlock.sharding.layouts import Layout, Mesh


def value_from(array: Array, device: Device) -> Lazy:
    return state.thread.dispatch.list_for(device).copy_in(array)


class _Route(NamedTuple):
    sends: list[tuple[int, Box]]
    receives: list[tuple[int, Move]]
    box: Box | None
    travels: bool  # whether any rank sends anything


def _distance(source: Mesh, target: Mesh, rank: int, holder: int) -> tuple[bool, int, int]:
    """Of replicas, the nearest serves, so data stays in its line of the mesh from stage to stage."""
    pairs = zip(source.coordinates(holder), target.coordinates(rank)) if source.shape == target.shape else ()
    return holder != rank, sum(own != other for own, other in pairs), abs(holder - rank)


@functools.lru_cache(maxsize=1024)
def _route(shape: Ints, source: Layout, target: Layout, me: int) -> _Route:
    held, wanted = source.boxes(shape), target.boxes(shape)
    sends, receives, travels = [], [], False
    for rank, box in wanted.items():
        holders = sorted(held, key=functools.partial(_distance, source.mesh, target.mesh, rank))
        for move in plan(box, [held[holder] for holder in holders]):
            travels |= holders[move.source] != rank
            if holders[move.source] == me != rank:
                sends.append((rank, move.taken))
            if rank == me:
                receives.append((holders[move.source], move))
    return _Route(sorted(sends), receives, wanted.get(me), travels)


def _part(piece: Lazy, box: Box) -> TensorBase:
    axes = tuple(n for n, (size, full) in enumerate(zip(box.shape, piece.type.shape)) if size != full)
    if not axes:
        return wrap(piece)
    starts = [Scalar(box.offset[axis], dtypes.int64) for axis in axes]
    return untaped(strided_slice, wrap(piece), *starts, axes=axes, shape=box.shape, steps=(1,) * len(axes))[0]


def _joined(parts: Sequence[tuple[Ints, TensorBase]], axis: int = 0) -> TensorBase:
    """Blocks of a grid, in the order of their offsets."""
    if len(parts) == 1:
        return parts[0][1]
    slabs = [_joined([*slab], axis + 1) for _, slab in itertools.groupby(parts, lambda part: part[0][axis])]
    return slabs[0] if len(slabs) == 1 else untaped(concat, *slabs, axis=axis)[0]


def moved(piece: Any, type: TensorType, device: Device, source: Layout, target: Layout) -> Lazy | None:
    """This rank's new piece. It is only recorded, and is a slice if it lies within the old piece."""
    me = job.rank()
    sends, receives, box, travels = _route(type.shape, source, target, me)
    parts = {move.put.offset: _part(piece, move.taken) for peer, move in receives if peer == me}
    if travels and me in (ranks := sorted({*source.mesh.ranks, *target.mesh.ranks})):
        coming = sorted((peer, move.put) for peer, move in receives if peer != me)
        flight = Flight(
            all_to_all,
            [_part(piece, taken) for _, taken in sends],
            label=f"a read or move of a sharded tensor, from the splits {source.splits} to {target.splits}",
            device=device,
            ranks=(*ranks,),
            targets=(*(peer for peer, _ in sends),),
            sources=(*(peer for peer, _ in coming),),
            shapes=(*(put.shape for _, put in coming),),
            dtype=type.dtype,
        )
        parts |= {put.offset: part for (_, put), part in zip(coming, flight.results())}
    if box is None or not parts:
        return box and value_from(np.empty(box.shape, type.dtype.numpy), device)
    return value_of(_joined(sorted(parts.items(), key=lambda part: part[0])))
