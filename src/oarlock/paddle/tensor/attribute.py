"""Questions about a tensor's shape and dtype."""

from __future__ import annotations

from typing import Any

from oarlock.graph import Dim, dtypes
from oarlock.paddle._core.arguments import Name
from oarlock.paddle._core.publish import api, method
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor.creation import known_tensor


@api(method=False)
def shape(input: Tensor) -> Tensor:
    """The sizes, as an int64 tensor."""
    return known_tensor(input._shape, dtypes.int64)


@api()
def numel(x: Tensor, name: Name = None) -> Tensor:
    """The number of elements, as a 0-d tensor."""
    return known_tensor(x._type.size, dtypes.int64)


@api()
def is_empty(x: Tensor, name: Name = None) -> Tensor:
    """Whether there are no elements, as a 0-d tensor."""
    return numel(x) == 0


@api(method=False)
def tolist(x: Tensor) -> Any:
    """The elements as nested lists of Python numbers."""
    return x.tolist()


@api(method=False)
def check_shape(
    shape: Any, op_name: str, expected_shape_type: Any = (list, tuple, Tensor),
    expected_element_type: Any = (int, Dim, Tensor), expected_tensor_dtype: Any = ("int32", "int64"),
) -> None:  # fmt: skip
    """Raises unless `shape` is a tensor of integers, or a list of integers and such tensors."""
    if not isinstance(shape, expected_shape_type):
        raise TypeError(f"{op_name}: a shape cannot be of type {type(shape).__name__}")
    for size in [shape] if isinstance(shape, Tensor) else shape:
        if isinstance(size, Tensor) and size.dtype.name not in expected_tensor_dtype:
            raise TypeError(f"{op_name}: a shape cannot be made of {size.dtype.name}")
        if size is not shape and not isinstance(size, expected_element_type):
            raise TypeError(f"{op_name}: a shape cannot be made of {type(size).__name__}")


@api()
def rank(input: Tensor) -> Tensor:
    """The number of axes, as a 0-d tensor."""
    return known_tensor(len(input._shape), dtypes.int32)


@api("ndimension", function=False)
def dim(x: Tensor) -> int:
    """The number of axes."""
    return x.ndim


@method
def element_size(x: Tensor) -> int:
    """The bytes that one element takes."""
    return x.dtype.itemsize


@api()
def is_floating_point(x: Tensor) -> bool:
    """Whether the dtype is a real floating-point one. As in Paddle, float8 does not count."""
    return x._type.dtype in dtypes.FLOATS


@api()
def is_integer(x: Tensor) -> bool:
    """Whether the dtype is an integer one."""
    return x._type.dtype.kind == "int"


@api()
def is_complex(x: Tensor) -> bool:
    """Whether the dtype is a complex one."""
    return x._type.dtype.kind == "complex"
