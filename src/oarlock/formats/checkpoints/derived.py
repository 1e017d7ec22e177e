"""Tensors that are made of a checkpoint's others. No element is read until one of these is."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from oarlock.formats.checkpoints.contents import Entry, Piece, Region
from oarlock.formats.checkpoints.storage import ElementType, Source
from oarlock.graph import Array
from oarlock.sharding.boxes import Box, Ints


class _Cast(NamedTuple):
    source: Source
    old: ElementType
    new: ElementType

    def read(self, box: Box, out: Array) -> None:
        self.source.read(box, found := np.empty(box.shape, self.old.raw))
        out[...] = found.view(self.old.numpy).astype(self.new.numpy).view(out.dtype)


def cast(entry: Entry, type: ElementType) -> Entry:
    if type == entry.type:
        return entry
    pieces = [x._replace(source=_Cast(x.source, entry.type, type)) for x in entry.pieces]
    return replace(entry, type=type, pieces=pieces)


def _reordered(box: Box, order: Ints) -> Box:
    return Box(tuple(box.offset[axis] for axis in order), tuple(box.shape[axis] for axis in order))


class _Transposed(NamedTuple):
    source: Source
    back: Ints  # the order that undoes the transposition

    def read(self, box: Box, out: Array) -> None:
        self.source.read(_reordered(box, self.back), out.transpose(self.back))


def transposed(entry: Entry, order: Ints = ()) -> Entry:
    """With no order, the axes are reversed."""
    axes = range(len(entry.shape))
    order = order or tuple(reversed(axes))
    if sorted(order) != list(axes):
        raise ValueError(f"{list(order)} is not an order of {len(axes)} axes")
    back = tuple(map(order.index, axes))
    return replace(
        entry,
        shape=tuple(entry.shape[axis] for axis in order),
        pieces=[Piece(_reordered(x.box, order), _Transposed(x.source, back), x.rank) for x in entry.pieces],
        layout=None,
        fusion=entry.fusion and replace(entry.fusion, axis=back[entry.fusion.axis]),
    )


def _require_axis(entry: Entry, axis: int) -> None:
    if axis not in range(len(entry.shape)):
        raise ValueError(f"{entry.key!r} has no axis {axis}")


def split(entry: Entry, axis: int, shares: Ints) -> list[Entry]:
    """Into parts whose lengths are in those proportions."""
    _require_axis(entry, axis)
    unit, rest = divmod(entry.shape[axis], sum(shares))
    if rest:
        raise ValueError(f"axis {axis} of {entry.key!r} does not divide into {sum(shares)} equal parts")
    entry, parts, start = entry.for_degree(1), [], 0
    for share in shares:
        box = Box.whole(entry.shape).along(axis, start, share * unit)
        parts.append(
            Entry(entry.keys, entry.type, box.shape, [Piece(Box.whole(box.shape), Region(entry, box))])
        )
        start += share * unit
    return parts


def joined(entries: Sequence[Entry], axis: int) -> Entry:
    _require_axis(first := entries[0], axis)
    whole, pieces, start = Box.whole(first.shape), [], 0
    for entry in entries:
        others = [(*x.shape[:axis], len(x.shape), *x.shape[axis + 1 :], x.type) for x in (first, entry)]
        if others[0] != others[1]:
            one, other = (f"{x.type.name}{list(x.shape)}" for x in (first, entry))
            raise ValueError(f"{one} and {other} cannot be joined along axis {axis}")
        source = Region(entry.for_degree(1), Box.whole(entry.shape))
        pieces.append(Piece(whole.along(axis, start, entry.shape[axis]), source))
        start += entry.shape[axis]
    return Entry(first.keys, first.type, whole.along(axis, 0, start).shape, pieces)
