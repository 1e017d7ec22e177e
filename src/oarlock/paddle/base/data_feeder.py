"""Checks of arguments, for projects that define operators of their own."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from oarlock.graph import dtypes
from oarlock.paddle._core.dtypes import DTypeLike, as_dtype
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._tensor import Tensor

__all__ = ["check_dtype", "check_type", "check_variable_and_dtype", "convert_dtype"]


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


__getattr__ = attribute_reader(__name__)
