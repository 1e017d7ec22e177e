"""Python numbers whose values only the running graph knows."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from oarlock.graph import Dim, DType, dtypes, sizes
from oarlock.graph.location import user_line
from oarlock.paddle._core.call import Scalar, converted, expanded, reshaped
from oarlock.paddle._core.promotion import common, dtype_of_kind
from oarlock.paddle._tensor import Tensor
from oarlock.runtime.tensor.base import wrap
from oarlock.runtime.tensor.dispatch import copy_of, value_of
from oarlock.runtime.tensor.host_constants import HostConstant
from oarlock.runtime.tensor.tracing import Traced, UntraceableError

DTYPES = {"bool": dtypes.bool_, "int": dtypes.int64, "float": dtypes.float64}
TYPES = {"bool": bool, "int": int, "float": float}
_KINDS = list(DTYPES)


class Number(Tensor):
    """A 0-d tensor that computes as Python's bool, int or float does, and takes on a tensor's dtype."""

    __hash__ = Tensor.__hash__

    def __str__(self) -> NoReturn:
        raise UntraceableError(f"{user_line()}: a number that is unknown until run time is used as text")


def kind_of(x: object) -> str | None:
    """Which of Python's real numbers this is or stands for, if any."""
    if isinstance(x, Number):
        return x.dtype.kind
    if isinstance(x, bool | np.bool_):
        return "bool"
    if isinstance(x, int | Dim | np.integer):
        return "int"
    return "float" if isinstance(x, float | np.floating) else None


def widest(*kinds: str) -> str:
    return max(kinds, key=_KINDS.index)


def is_unknown(x: object) -> bool:
    """Whether this is a size or a tensor whose value Python cannot have."""
    if not isinstance(x, Tensor):
        return isinstance(x, Dim)
    value = value_of(x)
    return isinstance(value, Traced) or (isinstance(value, HostConstant) and value.symbolic)


def as_tensor(x: Any, dtype: DType) -> Tensor:
    """A number of any sort, or a tensor, as a plain tensor of that dtype."""
    if isinstance(x, Tensor):
        return converted(wrap(value_of(x)) if isinstance(x, Number) else x, dtype)  # type: ignore[arg-type]
    if isinstance(x, Dim):
        return converted(wrap(HostConstant(x, dtypes.int64)), dtype)  # type: ignore[arg-type]
    return expanded(Scalar(x.item() if isinstance(x, np.generic) else x, dtype), ())


def number(x: Any, kind: str | None = None) -> Number:
    """A number, or the only element of a tensor."""
    if isinstance(x, Tensor) and not sizes.maybe_equal(x._type.size, 1):
        raise ValueError(f"{user_line()}: only a tensor with one element can be a number, not {x._type}")
    made: Any = copy_of(reshaped(as_tensor(x, DTYPES[kind or kind_of(x) or x.dtype.kind])))
    made.__class__ = Number
    return made  # type: ignore[no-any-return]


def beside(kind: str, dtype: DType) -> DType:
    """The dtype of a number of that kind and a tensor together."""
    absorbed = dtype.kind not in _KINDS or widest(kind, dtype.kind) == dtype.kind
    return dtype if absorbed else common(dtype, dtype_of_kind(kind))


def alone(x: Any) -> Any:
    """A number as the tensor that `to_tensor` would make of it. Anything else stays as it is."""
    return as_tensor(x, dtype_of_kind(kind)) if (kind := kind_of(x)) else x


def _applied(name: str, x: Any, y: Any) -> Any:
    function = getattr(operator, f"__{name}__")
    left, right = kind_of(x), kind_of(y)
    if left and right:
        least = "bool" if name in ("and", "or", "xor") else "float" if name == "truediv" else "int"
        is_root = name == "pow" and isinstance(y, int) and y < 0
        dtype = DTYPES[widest(left, right, "float" if is_root else least)]
        return number(function(as_tensor(x, dtype), as_tensor(y, dtype)))
    other = y if left else x
    if not isinstance(other, Tensor):
        return function(alone(x), alone(y)) if isinstance(other, np.ndarray) else NotImplemented
    dtype = beside(left or right or "bool", other.dtype)
    return function(as_tensor(x, dtype), y) if left else function(x, as_tensor(y, dtype))


def _operator(name: str, swapped: bool = False) -> Callable[[Number, Any], Any]:
    return lambda x, y: _applied(name, y, x) if swapped else _applied(name, x, y)


def _unary(name: str) -> Callable[[Number], Number]:
    return lambda x: number(getattr(operator, name)(as_tensor(x, DTYPES[widest(x.dtype.kind, "int")])))


for _name in "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift":
    setattr(Number, f"__{_name}__", _operator(_name))
    setattr(Number, f"__r{_name}__", _operator(_name, swapped=True))
for _name in "eq", "ne", "lt", "le", "gt", "ge":
    setattr(Number, f"__{_name}__", _operator(_name))
for _name in "neg", "pos", "abs", "invert":
    setattr(Number, f"__{_name}__", _unary(_name))
