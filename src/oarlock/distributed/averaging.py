"""Data parallelism: replicas start equal, and average their gradients a bucket at a time."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from oarlock.distributed.communicator import Communicator
from oarlock.distributed.moving import value_from
from oarlock.graph import dtypes
from oarlock.runtime.tensor import views
from oarlock.runtime.tensor.base import TensorBase, gradient_type, wrap
from oarlock.runtime.tensor.dispatch import value_of
from oarlock.runtime.tensor.placement import device_of


def equalize(tensors: Sequence[TensorBase], peers: Communicator) -> None:
    """Gives all ranks the first one's values."""
    types = ", ".join(str(value_of(x).type) for x in tensors)
    peers.require_agreement(f"DataParallel of a model with {len(tensors)} tensors ({types})")
    for tensor in tensors:
        first = peers.broadcast(value_of(tensor).read(), peers.ranks[0])
        views.reset(tensor, wrap(value_from(first, device_of(tensor))), "DataParallel")


def _buckets(parameters: Sequence[TensorBase], limit: int) -> Iterator[list[TensorBase]]:
    for _, alike in itertools.groupby(parameters, lambda x: dtypes.accumulator(value_of(x).type.dtype)):
        bucket: list[TensorBase] = []
        filled = 0
        for parameter in alike:
            bucket.append(parameter)
            if (filled := filled + _size(parameter) * value_of(parameter).type.dtype.itemsize) >= limit:
                yield bucket
                bucket, filled = [], 0
        if bucket:
            yield bucket


def _size(variable: TensorBase) -> int:
    return int(value_of(variable).type.size)


def average_gradients(parameters: Sequence[TensorBase], peers: Communicator, bucket_bytes: int) -> None:
    """A rank without a gradient adds zeros. A parameter that has none anywhere still has none."""
    peers.require_agreement(f"the averaging of {len(parameters)} gradients")
    anywhere = peers.gathered(np.array([x._grad is not None for x in parameters], bool)).any(axis=0)
    started = []
    for bucket in _buckets(list(itertools.compress(parameters, np.ravel(anywhere))), bucket_bytes):
        ends = np.cumsum([_size(x) for x in bucket])
        flat = np.zeros(ends[-1], dtypes.accumulator(value_of(bucket[0]).type.dtype).numpy)
        parts = [x.reshape(value_of(own).type.shape) for x, own in zip(np.split(flat, ends[:-1]), bucket)]
        for parameter, part in zip(bucket, parts):
            if parameter._grad is not None:
                np.divide(value_of(parameter._grad).read(), len(peers.ranks), out=part, dtype=part.dtype)
        started.append((bucket, parts, peers.start_sum(flat)))
    for bucket, parts, wait in started:
        wait()
        for parameter, part in zip(bucket, parts):
            mean = part.astype(gradient_type(parameter).dtype.numpy, copy=False)
            value = value_from(mean, device_of(parameter))
            if parameter._grad is None:
                parameter._grad, parameter._grad_cleared = wrap(value), False
            else:
                parameter._grad._cell.write(value)
