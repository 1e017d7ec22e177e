"""Scatters or gathers many tensors in one message.

Each tensor is cut along an axis of its own, as a `Layout` cuts it. Short pieces travel with padding.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from oarlock.distributed import job
from oarlock.distributed.collectives import as_rows, from_rows, run_of
from oarlock.distributed.flights import Flight, Tensors, untaped
from oarlock.ops import movement
from oarlock.ops.collectives import all_gather, all_reduce, reduce_scatter
from oarlock.runtime.lazy.values import Scalar
from oarlock.runtime.tensor.base import TensorBase
from oarlock.runtime.tensor.dispatch import value_of
from oarlock.sharding.boxes import Ints


class Split(NamedTuple):
    """How a tensor of that shape is cut over those ranks. Without an axis, each has all of it."""

    shape: Ints
    axis: int | None
    ranks: Ints

    def resized(self, length: int) -> Ints:
        return tuple(length if n == self.axis else size for n, size in enumerate(self.shape))

    @property
    def width(self) -> int:
        return 1 if self.axis is None else -(-self.shape[self.axis] // len(self.ranks))

    @property
    def own_start(self) -> int:
        return self.ranks.index(job.rank()) * self.width

    @property
    def own_shape(self) -> Ints:
        if self.axis is None:
            return self.shape
        return self.resized(min(self.width, self.shape[self.axis] - self.own_start))


def padded(x: TensorBase, shape: Ints, start: int = 0) -> TensorBase:
    """Zeros of a shape that is larger along one axis, with `x` among them from that start."""
    own: Any = (type := value_of(x).type).shape
    if own == shape:
        return x
    paddings = tuple((0, 0) if n == m else (start, m - n - start) for n, m in zip(own, shape))
    return untaped(movement.pad, x, Scalar(0, type.dtype), paddings=paddings)[0]


def _trimmed(x: TensorBase, axis: int | None, shape: Ints) -> TensorBase:
    return x if axis is None or value_of(x).type.shape == shape else run_of(x, axis, 0, shape[axis])


def _rows(x: TensorBase, split: Split) -> TensorBase:
    count = len(split.ranks)
    if split.axis is None:
        return untaped(movement.expand, x, shape=(count, *split.shape))[0]
    return as_rows(padded(x, split.resized(count * split.width)), split.axis, count)


def scatter_means(
    tensors: Sequence[TensorBase], splits: Sequence[Split], replicas: Ints, label: str
) -> Callable[[], Tensors]:
    """Starts averaging over the splits' ranks, and then over `replicas`. The result gives the own pieces."""
    rows = [*map(_rows, tensors, splits)]
    flight = Flight(reduce_scatter, rows, False, label, ranks=splits[0].ranks, kind="avg")

    def finish() -> Tensors:
        means = Flight(all_reduce, flight.results(), label=label, ranks=replicas, kind="avg").results()
        return [_trimmed(mean, x.axis, x.own_shape) for mean, x in zip(means, splits)]

    return finish


def gather(pieces: Sequence[TensorBase], splits: Sequence[Split], label: str) -> Tensors:
    """The whole tensors. Each split has an axis."""
    equal = [padded(piece, x.resized(x.width)) for piece, x in zip(pieces, splits)]
    gathered = Flight(all_gather, equal, label=label, ranks=splits[0].ranks).results()
    return [_trimmed(from_rows(rows, x.axis or 0), x.axis, x.shape) for rows, x in zip(gathered, splits)]
