"""The operators of `Tensor`, and the methods that deal with its memory and have no function."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from oarlock.graph import Dim, DType, dtypes
from oarlock.ops import elementwise
from oarlock.paddle._dispatch import converted, expanded, reshaped, written
from oarlock.paddle._dtypes import PYTORCH_NAMES, DTypeLike, VarType, as_dtype
from oarlock.paddle._place import card_at, device_at
from oarlock.paddle._promotion import dtype_of_kind, operand_in, promoted
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor import _subscripts, linalg, logic, math
from oarlock.paddle.tensor._registry import api
from oarlock.paddle.tensor.creation import clone, to_tensor
from oarlock.runtime import state, views
from oarlock.runtime.dispatch import apply
from oarlock.runtime.placement import device_of, follows_inputs, moved
from oarlock.runtime.shortcut import try_apply

method = api(function=False)


@method
def astype(x: Tensor, dtype: DTypeLike) -> Tensor:
    """`cast`, but the tensor itself if it has that dtype already."""
    return converted(x, as_dtype(dtype))


@method
def type_as(x: Tensor, other: Tensor) -> Tensor:
    """`x` in the dtype of `other`."""
    return converted(x, other._type.dtype)


@method
def to(x: Tensor, *args: Any, device: Any = None, dtype: DTypeLike = None, **flags: bool) -> Tensor:
    """`x` in a dtype and on a device, given in any order or as another tensor."""
    if unknown := flags.keys() - {"blocking", "non_blocking", "copy"}:
        raise TypeError(f"to: there is no argument {min(unknown)}")
    for item in args:
        if isinstance(item, Tensor):
            dtype, device = item.dtype, item.place
        elif isinstance(item, DType | VarType | np.dtype | type) or (
            isinstance(item, str) and item in dtypes.BY_NAME
        ):
            dtype = item
        elif item is not None and not isinstance(item, bool):
            device = item
    result = clone(x) if flags.get("copy") else x
    if device is None:
        return astype(result, dtype or x.dtype)
    # If either side is the host, it does the cast: the other may lack one of the dtypes.
    target = device_at(device)
    if target.host:
        return astype(moved(result, target), dtype or x.dtype)
    return moved(astype(result, dtype or x.dtype), target)


@method
def cpu(x: Tensor) -> Tensor:
    """`x` on the host."""
    return to(x, "cpu")


@method
def cuda(x: Tensor, device_id: Any = None, blocking: bool = True) -> Tensor:
    """`x` on a GPU."""
    return moved(x, card_at("gpu", device_id))


@method
def get_device(x: Tensor) -> int:
    """The index of the card, or -1 on the CPU."""
    return -1 if (device := device_of(x)).name == "cpu" else device.index


@method
def pin_memory(x: Tensor, blocking: bool = True) -> Tensor:
    """`x` on the host, whose memory is all of one kind here."""
    return cpu(x)


@method
def detach(x: Tensor) -> Any:
    """A tensor that shares the memory of `x`, but not its history."""
    return views.detach(x)


@method
def detach_(x: Tensor) -> Tensor:
    """Cuts `x` off from its history."""
    x.stop_gradient, x._edge = True, None
    return x


@method
def requires_grad_(x: Tensor, requires_grad: bool = True) -> Tensor:
    """Sets whether `x` needs a gradient."""
    x.stop_gradient = not requires_grad
    return x


@method
def is_contiguous(x: Tensor) -> bool:
    """Whether the elements lie in row-major order in the memory that `x` shares."""
    return views.is_contiguous(x)


@method
def contiguous(x: Tensor) -> Tensor:
    """`x` itself if it is contiguous, and otherwise a copy."""
    return x if views.is_contiguous(x) else clone(x)


@method
def set_value(x: Tensor, value: Any) -> None:
    """Overwrites the elements, outside the tape, with a tensor or array of the same shape and dtype."""
    new = to_tensor(value, x.dtype if isinstance(value, list | int | float) else None)
    if x._type is not new._type:
        raise ValueError(f"set_value: cannot write {new._type} elements into a {x._type} tensor")
    views.reset(x, new, "set_value")


@method
def copy_(x: Tensor, other: Any, blocking: bool = True) -> Tensor:
    """Overwrites the elements with those of `other`, converted and broadcast."""
    with state.grad_mode(state.thread.grad_enabled and not (x._tracked and x.is_leaf)):
        return written(x, expanded(operand_in("copy_", other, x.dtype), x._shape), "copy_")


@method
def fill_(x: Tensor, value: Any) -> Tensor:
    """Sets every element to one value."""
    return copy_(x, reshaped(value) if isinstance(value, Tensor) else value)


@method
def zero_(x: Tensor) -> Tensor:
    """Sets every element to 0."""
    return copy_(x, 0)


def _converter(name: str, dtype: DType) -> None:
    def convert(x: Tensor) -> Tensor:
        return converted(x, dtype)

    convert.__name__, convert.__doc__ = name, f"`x` as {dtype.name}."
    method(convert)


for _name, _dtype in (dtypes.BY_NAME | PYTORCH_NAMES).items():
    _converter(_name, _dtype)


def _iterate(x: Tensor) -> Iterator[Tensor]:
    return (x[n] for n in range(len(x)))


def _matrix_product(x: Any, y: Any) -> Tensor:
    return linalg.matmul(
        x if isinstance(x, Tensor) else to_tensor(x), y if isinstance(y, Tensor) else to_tensor(y)
    )


def _direct(op: Any) -> Callable[[Any, Any], Any]:
    """The commonest operators skip the layers of their functions."""

    def operator(x: Any, y: Any) -> Any:
        result = try_apply(op, x, y)
        return apply(op, promoted(op.name, x, y), {})[0] if result is None else result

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
    "__pos__": clone,
    "__abs__": math.abs,
    "__invert__": logic.bitwise_not,
    "__getitem__": follows_inputs(_subscripts.get_item),
    "__setitem__": follows_inputs(_subscripts.set_item),
    "__iter__": _iterate,
    "__contains__": lambda x, item: bool((x == item).any()),
    "T": property(lambda x: x.transpose(range(x.ndim)[::-1]), doc="A view with the axes reversed."),
    "mT": property(lambda x: x.transpose(-1, -2), doc="A view with the last two axes swapped."),
}
for _name, _member in _MEMBERS.items():
    setattr(Tensor, _name, _member)
Dim.as_float = lambda size: to_tensor(size, dtype_of_kind("float"))
