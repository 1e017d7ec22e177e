"""The handles through which a predictor's inputs and outputs are reached."""

from __future__ import annotations

import enum
import threading
from collections.abc import Sequence

import numpy as np

from oarlock.formats.model import Declared
from oarlock.graph import Array, TensorType, dtypes
from oarlock.paddle import _tensor
from oarlock.paddle._opset.feeds import fed_tensor
from oarlock.runtime.capture import pinning
from oarlock.runtime.lazy.values import Lazy
from oarlock.runtime.tensor import state, views
from oarlock.runtime.tensor.base import TensorBase
from oarlock.runtime.tensor.dispatch import value_of


class DataType(enum.Enum):
    """The dtypes of inputs and outputs."""

    FLOAT32 = 0
    INT64 = 1
    INT32 = 2
    UINT8 = 3
    INT8 = 4
    FLOAT16 = 5
    BOOL = 6
    FLOAT64 = 7
    BFLOAT16 = 8


def get_num_bytes_of_data_type(dtype: DataType) -> int:
    """The bytes that one element takes."""
    return dtypes.BY_NAME[dtype.name.lower()].itemsize


class Request:
    """The values that one thread has put into a predictor's handles, and the results of those."""

    def __init__(self) -> None:
        self.values: dict[Tensor, Lazy | TensorBase] = {}
        self.waits = False  # it was fed since it last ran
        self.counts: list[Lazy] | None = None  # for each output of a detector, how many rows each image has


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.request = Request()


class Requests:
    """Keeps threads apart, and yet lets one thread run what another has fed."""

    def __init__(self) -> None:
        self.threads, self.last_fed = _PerThread(), Request()
        self.latest_counts: list[Lazy] = []

    def next_to_run(self) -> tuple[Request, Request]:
        """And the thread's own."""
        own, last = self.threads.request, self.last_fed
        request = last if last.waits and not own.waits else own
        request.waits = False
        return request, own


class Tensor:
    """One input or output. Each thread sees its own request's value, or without one the latest."""

    def __init__(self, declared: Declared, requests: Requests, column: int | None = None) -> None:
        self._declared, self._shape, self._requests = declared, list(declared.shape), requests
        self._dtype, self._rank = declared.dtype.numpy, len(declared.shape)
        self._column = column  # its place among the outputs
        self._latest: Lazy | TensorBase | None = None

    def _put(self, value: Lazy | TensorBase) -> None:
        request = self._requests.last_fed = self._requests.threads.request
        request.values[self] = self._latest = value
        request.waits = True

    def _get(self, advice: str, request: Request | None = None) -> Lazy:
        value = (request or self._requests.threads.request).values.get(self, self._latest)
        if value is None:
            raise RuntimeError(f"{self._declared.name!r} has no value yet: {advice}")
        return value_of(value) if isinstance(value, TensorBase) else value

    def name(self) -> str:
        """The name in the model."""
        return self._declared.name

    def type(self) -> DataType:
        """The dtype that the model declares."""
        return DataType[self._declared.dtype.name.upper()]

    def shape(self) -> list[int]:
        """The sizes of the value, or before there is one those that were declared."""
        return list(self._shape if self._latest is None else self._get("").type.shape)  # type: ignore[arg-type]

    def lod(self) -> list[list[int]]:
        """For a detector's output: a list of the row at which each image begins, and the number of rows."""
        own = self._requests.threads.request.counts
        counts = self._requests.latest_counts if own is None else own
        if self._column is None or not counts or not counts[self._column].type.size:
            return []
        return [[0, *counts[self._column].to_numpy().cumsum().tolist()]]

    def reshape(self, shape: Sequence[int]) -> None:
        """Announces the next value's shape. That is never needed: each value brings its own."""
        self._shape = [int(size) for size in shape]

    def copy_from_cpu(self, data: Array) -> None:
        """Sets the value to a copy of the array."""
        if not isinstance(data, np.ndarray):
            raise TypeError(
                f"copy_from_cpu: the input {self.name()!r} takes a NumPy array, not {type(data).__name__}"
            )
        device = state.thread.dispatch.pending.device
        if data.dtype != self._dtype or data.ndim != self._rank:
            self._put(value_of(fed_tensor(self._declared, data)))
        elif data.nbytes <= pinning.MOST_BYTES and type(data) is np.ndarray:
            self._put(pinning.SmallValue(data, TensorType(self._declared.dtype, data.shape), device))
        else:
            self._put(Lazy.of(device.write(data)))

    def share_external_data(self, data: _tensor.Tensor) -> None:
        """Shares the tensor's memory, so that each run takes what it holds then."""
        self._put(views.detach(fed_tensor(self._declared, data)))

    def copy_to_cpu(self) -> Array:
        """A copy of the value."""
        array = (value := self._get("call run() first")).to_numpy()
        return dtypes.to_bits(array) if value.type.dtype in dtypes.BEYOND_NUMPY else array
