"""Checks of arguments, for projects that define operators of their own."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from oarlock.graph import dtypes
from oarlock.paddle._core.dtypes import DTypeLike, as_dtype
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.static import Program, default_main_program
from oarlock.paddle.tensor._dense import DenseTensor

__all__ = ["DataFeeder", "check_dtype", "check_type", "check_variable_and_dtype", "convert_dtype"]


def convert_dtype(dtype: DTypeLike) -> str:
    """The dtype's name. As in Paddle, that of bfloat16 is uint16."""
    return "uint16" if as_dtype(dtype) is dtypes.bfloat16 else as_dtype(dtype).name


def check_type(
    input: Any, input_name: str, expected_type: Any, op_name: str, extra_message: str = ""
) -> None:
    """Raises `TypeError` unless the argument is of that class."""
    if not isinstance(input, expected_type):
        problem = f"{input_name} must be {expected_type}, not {type(input).__name__}"
        raise TypeError(f"{op_name}: {problem}. {extra_message}".strip())


def check_dtype(
    input_dtype: DTypeLike,
    input_name: str,
    expected_dtype: Collection[str],
    op_name: str,
    extra_message: str = "",
) -> None:
    """Raises `TypeError` unless the dtype is among those named."""
    if {convert_dtype(input_dtype), as_dtype(input_dtype).name}.isdisjoint(expected_dtype):
        problem = f"{input_name} must be one of {list(expected_dtype)}, not {as_dtype(input_dtype).name}"
        raise TypeError(f"{op_name}: {problem}. {extra_message}".strip())


def check_variable_and_dtype(
    input: Any, input_name: str, expected_dtype: Collection[str], op_name: str, extra_message: str = ""
) -> None:
    """Raises `TypeError` unless the argument is a tensor of one of those dtypes."""
    check_type(input, input_name, Tensor, op_name, extra_message)
    check_dtype(input.dtype, input_name, expected_dtype, op_name, extra_message)


class DataFeeder:
    """Turns a batch of samples into a feed. A sample has an item for each input of `feed_list`."""

    def __init__(self, feed_list: Sequence[Tensor | str], place: Any, program: Program | None = None) -> None:
        self._inputs, self.place = (program or default_main_program())._tensors(feed_list), place
        for x in self._inputs:
            check_type(x, "each of feed_list", Tensor, "DataFeeder")

    def feed(self, iterable: Iterable[Sequence[Any]]) -> dict[str, DenseTensor]:
        """The stacked items, by their inputs' names."""
        samples, feed = list(iterable), {}
        if any(len(sample) != len(self._inputs) for sample in samples):
            raise ValueError(f"feed: each sample must have {len(self._inputs)} items")
        for x, items in zip(self._inputs, zip(*samples)):
            batch = np.array(items, x.dtype.numpy)
            shape = [size if isinstance(size, int) else -1 for size in x._shape]
            feed[x.name] = DenseTensor()
            feed[x.name].set(batch if batch.ndim == x.ndim else batch.reshape(shape), self.place)
        return feed


__getattr__ = attribute_reader(__name__)
