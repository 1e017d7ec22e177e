"""Looks rows up in one rank's share of a table. Summed over the ranks, that is the whole look-up."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from oarlock.distributed import job
from oarlock.graph import Graph, TensorType, Value, build
from oarlock.ops.elementwise import maximum, minimum, where
from oarlock.ops.indexing import take_rows
from oarlock.ops.movement import filled, reshape
from oarlock.runtime.capture.replay import replay
from oarlock.runtime.execute.calls import CallInfo
from oarlock.runtime.lazy.values import Scalar
from oarlock.runtime.tensor.base import TensorBase
from oarlock.runtime.tensor.dispatch import value_of
from oarlock.sharding.layouts import Layout


@functools.lru_cache(maxsize=256)
def _graph(table: TensorType, index: TensorType, axis: int, start: int, total: int) -> Graph:
    before, count, after = table.shape[:axis], table.shape[axis], table.shape[axis + 1 :]

    def body(table: Value, index: Value) -> Value:
        if not count:
            return filled(0, table.dtype, (*before, *index.shape, *after))
        own = minimum(maximum(index, 0), total - 1) - start
        held = reshape((own >= 0) & (own < count), shape=(*index.shape, *[1] * len(after)))
        return where(held, take_rows(table, own, axis=axis), 0)

    return build(body, [table, index])


def own_rows(call: CallInfo, layout: Layout, pieces: Sequence[Any]) -> TensorBase:
    """`take_rows` of a table in that layout, with zeros for the rows that other ranks have."""
    axis, whole = call.attrs["axis"], call.inputs[0].shape  # type: ignore[union-attr]
    types = [x.type if isinstance(x, Scalar) else value_of(x).type for x in pieces]
    start = layout.box(whole, job.rank()).offset[axis]  # type: ignore[arg-type]
    return replay(_graph(*types, axis, start, whole[axis]), pieces)[0]
