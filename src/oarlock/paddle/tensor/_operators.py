"""Python's operators on tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from oarlock.graph import Dim
from oarlock.ops import elementwise
from oarlock.paddle._core.aliasing import public_operator
from oarlock.paddle._core.promotion import dtype_of_kind, promoted
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor import _plain_subscripts, linalg, logic, math
from oarlock.paddle.tensor.creation import to_tensor
from oarlock.runtime.tensor.dispatch import apply
from oarlock.runtime.tensor.placement import follows_inputs


def _iterate(x: Tensor) -> Iterator[Tensor]:
    return (x[n] for n in range(len(x)))


def _matrix_product(x: Any, y: Any) -> Tensor:
    return linalg.matmul(
        x if isinstance(x, Tensor) else to_tensor(x), y if isinstance(y, Tensor) else to_tensor(y)
    )


def _direct(op: Any) -> Callable[[Any, Any], Any]:
    """The commonest operators skip the layers of their functions."""
    name = op.name

    def operator(x: Any, y: Any) -> Any:
        return apply(op, promoted(name, x, y), {})[0]

    return operator


def _swapped(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda x, y: function(y, x)


def _equality(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """`x == None` and `x in ["a"]` are questions for Python."""
    numeric = (Tensor, int, float, complex, np.ndarray, np.generic, list, tuple, Dim)
    return lambda x, y: function(x, y) if isinstance(y, numeric) else NotImplemented


_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "add": _direct(elementwise.add),
    "sub": _direct(elementwise.subtract),
    "mul": _direct(elementwise.multiply),
    "truediv": math.divide,
    "div": math.divide,
    "floordiv": math.floor_divide,
    "mod": math.remainder,
    "pow": math.pow,
    "matmul": follows_inputs(_matrix_product),
    "and": logic.bitwise_and,
    "or": logic.bitwise_or,
    "xor": logic.bitwise_xor,
    "lshift": logic.bitwise_left_shift,
    "rshift": logic.bitwise_right_shift,
}
_MEMBERS: dict[str, Any] = {
    **{f"__{name}__": function for name, function in _BINARY.items()},
    **{f"__r{name}__": _swapped(function) for name, function in _BINARY.items()},
    "__eq__": _equality(logic.equal),
    "__ne__": _equality(logic.not_equal),
    "__lt__": logic.less_than,
    "__le__": logic.less_equal,
    "__gt__": logic.greater_than,
    "__ge__": logic.greater_equal,
    "__neg__": math.neg,
    "__pos__": lambda x: x,
    "__abs__": math.abs,
    "__invert__": logic.bitwise_not,
    "__getitem__": public_operator(_plain_subscripts.get_item),
    "__setitem__": public_operator(_plain_subscripts.set_item),
    "__iter__": _iterate,
    "__contains__": lambda x, item: bool((x == item).any()),
    "T": property(lambda x: x.transpose(range(x.ndim)[::-1]), doc="A view with the axes reversed."),
    "mT": property(lambda x: x.transpose(-1, -2), doc="A view with the last two axes swapped."),
}
for _name, _member in _MEMBERS.items():
    setattr(Tensor, _name, _member)
Dim.as_float = lambda size: to_tensor(size, dtype_of_kind("float"))
