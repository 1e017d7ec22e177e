"""Takes a live tensor's pieces from one layout to another."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from oarlock.devices import Device
from oarlock.distributed import communicator, job
from oarlock.graph import Array, TensorType, dtypes
from oarlock.ops.movement import strided_slice
from oarlock.runtime.lazy.values import Lazy, Scalar
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.base import wrap
from oarlock.runtime.tensor.dispatch import apply
from oarlock.sharding.boxes import Box, Ints, Move, plan
from oarlock.sharding.layouts import Layout


def value_from(array: Array, device: Device) -> Lazy:
    return state.thread.dispatch.list_for(device).copy_in(array)


class _Route(NamedTuple):
    sends: list[tuple[int, Box]]
    receives: list[tuple[int, Move]]
    box: Box | None
    travels: bool  # whether any rank sends anything


@functools.lru_cache(maxsize=1024)
def _route(shape: Ints, source: Layout, target: Layout, me: int) -> _Route:
    held, wanted = source.boxes(shape), target.boxes(shape)
    sends, receives, travels = [], [], False
    for rank, box in wanted.items():
        holders = sorted(held, key=lambda holder: abs(holder - rank))  # of replicas, the nearest serves
        for move in plan(box, [held[holder] for holder in holders]):
            travels |= holders[move.source] != rank
            if holders[move.source] == me != rank:
                sends.append((rank, move.taken))
            if rank == me:
                receives.append((holders[move.source], move))
    return _Route(sends, receives, wanted.get(me), travels)


def _part(piece: Lazy, box: Box) -> Lazy:
    axes = tuple(n for n, (size, full) in enumerate(zip(box.shape, piece.type.shape)) if size != full)
    if not axes:
        return piece
    starts = [Scalar(box.offset[axis], dtypes.int64) for axis in axes]
    attrs = {"axes": axes, "shape": box.shape, "steps": (1,) * len(axes)}
    return apply(strided_slice, [wrap(piece), *starts], attrs)[0]._cell.value


def moved(piece: Any, type: TensorType, device: Device, source: Layout, target: Layout) -> Lazy | None:
    """This rank's new piece. One that lies within the old piece is only recorded, as a slice."""
    me = job.rank()
    sends, receives, box, travels = _route(type.shape, source, target, me)
    if travels and me in (ranks := [*{*source.mesh.ranks, *target.mesh.ranks}]):
        call = f"a read or move of a sharded {type}, from the splits {source.splits} to {target.splits}"
        communicator.among(ranks).require_agreement(call)
    at_hand = [peer for peer, _ in receives] == [me]
    parts = [] if at_hand else [(peer, np.empty(x.put.shape, type.dtype.numpy)) for peer, x in receives]
    own = [(me, move.taken) for peer, move in receives if peer == me and not at_hand]
    array: Any = piece.read() if sends or own else None
    communicator.exchange([(peer, array[taken.region]) for peer, taken in sends + own], parts)
    if box is None or at_hand:
        return box and _part(piece, receives[0][1].taken)
    out = np.empty(box.shape, type.dtype.numpy)
    for (_, move), (_, part) in zip(receives, parts):
        out[move.put.region] = part
    return value_from(out, device)
