"""Questions about a tensor's shape and dtype."""

from __future__ import annotations

from oarlock.graph import dtypes
from oarlock.paddle._arguments import Name
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor._registry import api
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
def rank(input: Tensor) -> Tensor:
    """The number of axes, as a 0-d tensor."""
    return known_tensor(len(input._shape), dtypes.int32)


@api("ndimension", function=False)
def dim(x: Tensor) -> int:
    """The number of axes."""
    return x.ndim


@api(function=False)
def element_size(x: Tensor) -> int:
    """The bytes that one element takes."""
    return x.dtype.itemsize


@api()
def is_floating_point(x: Tensor) -> bool:
    """Whether the dtype is a real floating-point one."""
    return x._type.dtype.kind == "float"


@api()
def is_integer(x: Tensor) -> bool:
    """Whether the dtype is an integer one."""
    return x._type.dtype.kind == "int"


@api()
def is_complex(x: Tensor) -> bool:
    """Whether the dtype is a complex one."""
    return x._type.dtype.kind == "complex"
