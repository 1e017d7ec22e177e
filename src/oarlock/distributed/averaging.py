"""Data parallelism: replicas start equal, and average their gradients a bucket at a time."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Container, Iterator, Sequence

import numpy as np

from oarlock.distributed.communicator import Communicator
from oarlock.distributed.flights import Flight, Tensors
from oarlock.distributed.moving import value_from
from oarlock.distributed.portions import Portion
from oarlock.distributed.sharded import Sharded
from oarlock.graph import TensorType
from oarlock.ops import collectives
from oarlock.runtime.lazy.values import DistributedValue, Lazy
from oarlock.runtime.tensor import state, views
from oarlock.runtime.tensor.base import TensorBase, gradient_type, wrap
from oarlock.runtime.tensor.dispatch import filled, value_of
from oarlock.runtime.tensor.placement import device_of

BUCKET_BYTES = 32 << 20


def buckets(
    tensors: Sequence[TensorBase], type_of: Callable[[TensorBase], TensorType], limit: int, first_limit: int
) -> Iterator[Tensors]:
    """Runs of tensors that have one dtype, each of about `limit` bytes. Other dtypes may come between."""
    filling: dict[object, tuple[Tensors, int]] = {}
    limits = itertools.chain([first_limit], itertools.repeat(limit))
    for tensor in tensors:
        type = type_of(tensor)
        key = type.dtype, device_of(tensor)
        bucket, room = filling.pop(key) if key in filling else ([], next(limits))
        bucket.append(tensor)
        if (room := room - int(type.size) * type.dtype.itemsize) > 0:
            filling[key] = bucket, room
        else:
            yield bucket
    yield from (bucket for bucket, _ in filling.values())


def equalize(tensors: Sequence[TensorBase], peers: Communicator) -> None:
    """Gives all ranks the first one's values."""
    types = ", ".join(str(value_of(x).type) for x in tensors)
    peers.require_agreement(f"DataParallel of a model with {len(tensors)} tensors ({types})")
    if peers.alone:
        return
    for bucket in buckets(tensors, lambda x: value_of(x).type, BUCKET_BYTES, BUCKET_BYTES):
        flight = Flight(collectives.broadcast, bucket, ranks=peers.ranks, root=peers.ranks[0])
        for tensor, first in zip(bucket, flight.results()):
            views.reset(tensor, first, "DataParallel")
        state.synchronize()  # so that no more than a bucket is held twice


def _gradient(parameter: TensorBase) -> Lazy | None:
    """Of one that sharding has cut, this rank's piece."""
    value = None if parameter._grad is None else value_of(parameter._grad)
    return value.piece if isinstance(value, Portion) and not value.is_visible else value


class Schedule:
    """The gradients of one backward pass, in buckets that set out last to first, each once it is complete.

    The first parameters' bucket is one that nothing overlaps, so it has a size of its own.
    """

    def __init__(self, parameters: Sequence[TensorBase], bucket_bytes: int, last_bytes: int) -> None:
        self._waiting = [*buckets(parameters, gradient_type, bucket_bytes, last_bytes)]
        self._complete = 0  # parameters at the end of the next bucket

    def advance(self, awaited: Container[int]) -> None:
        """`awaited` has the `id`s of the parameters whose gradients may still change."""
        while self._waiting:
            bucket = self._waiting[-1]
            while self._complete < len(bucket):
                if id(bucket[~self._complete]) in awaited:
                    return
                self._complete += 1
            self._complete = 0
            self._start(self._waiting.pop())

    def _start(self, bucket: Tensors) -> None:
        raise NotImplementedError


class Averaging(Schedule):
    """A rank without a gradient adds zeros. A parameter that has none anywhere still has none.

    With a `label`, the ranks may complete their buckets at different points.
    """

    def __init__(
        self, parameters: Sequence[TensorBase], ranks: Sequence[int], bucket_bytes: int, last_bytes: int,
        label: str,
    ) -> None:  # fmt: skip
        super().__init__(parameters, bucket_bytes, last_bytes)
        self._ranks, self._label = (*ranks,), label
        self._started: list[tuple[Tensors, list[Lazy | None], Flight]] = []

    def _start(self, bucket: Tensors) -> None:
        given = [*map(_gradient, bucket)]
        present = np.array([x is not None for x in given], gradient_type(bucket[0]).dtype.numpy)
        operands = [
            filled(0, gradient_type(x), x) if own is None else wrap(own) for x, own in zip(bucket, given)
        ]
        operands.append(wrap(value_from(present, device_of(bucket[0]))))
        label = self._label
        flight = Flight(
            collectives.all_reduce, operands, False, label, bool(label), ranks=self._ranks, kind="avg"
        )
        self._started.append((bucket, given, flight))

    def finish(self) -> None:
        self.advance(())
        for bucket, given, flight in self._started:
            if [*map(_gradient, bucket)] != given:
                raise RuntimeError("DataParallel: a hook changed a gradient that was already being averaged")
            *means, present = flight.results()
            anywhere = value_of(present).read() != 0 if None in given else itertools.repeat(True)
            for parameter, mean in itertools.compress(zip(bucket, means), anywhere):
                if parameter._grad is None:
                    parameter._grad, parameter._grad_cleared = mean, False
                elif isinstance(old := value_of(parameter._grad), Portion):
                    parameter._grad._cell.write(Sharded(old.type, old.device, old.layout, value_of(mean)))
                else:
                    parameter._grad._cell.write(value_of(mean))


def average_gradients(parameters: Sequence[TensorBase], peers: Communicator, bucket_bytes: int) -> None:
    """All at once, after the backward pass. A gradient that lies on a mesh needs none."""
    if not peers.alone:
        plain = [x for x in parameters if not isinstance(_gradient(x), DistributedValue)]
        Averaging(plain, peers.ranks, bucket_bytes, bucket_bytes, "").finish()
