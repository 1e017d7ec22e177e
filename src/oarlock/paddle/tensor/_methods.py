"""The methods of `Tensor` that convert, move or overwrite it, and that have no function."""

from __future__ import annotations

from typing import Any

import numpy as np

from oarlock.graph import DType, dtypes, sizes
from oarlock.paddle._core.call import converted, expanded, reshaped, written
from oarlock.paddle._core.dtypes import PYTORCH_NAMES, DTypeLike, VarType, as_dtype
from oarlock.paddle._core.promotion import operand_in
from oarlock.paddle._core.publish import attribute, method, named
from oarlock.paddle._place import card_at, device_at
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.device import Device
from oarlock.paddle.tensor.creation import clone, to_tensor
from oarlock.runtime.tensor import state, views
from oarlock.runtime.tensor.placement import device_of, moved


@method
def astype(x: Tensor, dtype: DTypeLike) -> Tensor:
    """`cast`, but the tensor itself if it has that dtype already."""
    return converted(x, as_dtype(dtype))


@method
def type_as(x: Tensor, other: Tensor) -> Tensor:
    """`x` in the dtype of `other`."""
    return converted(x, other._type.dtype)


@method
def to(
    x: Tensor, *args: Any, device: Any = None, dtype: DTypeLike = None, other: Any = None, **flags: bool
) -> Tensor:
    """`x` in a dtype and on a device, given in any order or as another tensor.

    As in Paddle, a dtype that is spelled as a string gives a copy even if nothing changes.
    """
    if unknown := flags.keys() - {"blocking", "non_blocking", "copy"}:
        raise TypeError(f"to: there is no argument {min(unknown)}")
    blocking = flags.get("blocking") is not False and not flags.get("non_blocking")
    for item in *args, other:
        if isinstance(item, Tensor):
            dtype, device = item.dtype, item.place
        elif isinstance(item, DType | VarType | np.dtype | type) or (
            isinstance(item, str) and item in dtypes.BY_NAME
        ):
            dtype = item
        elif isinstance(item, bool):
            blocking = item
        elif item is not None:
            device = item
    result = clone(x) if flags.get("copy", isinstance(dtype, str) and as_dtype(dtype) is x.dtype) else x
    if device is None:
        return astype(result, dtype or x.dtype)
    # If either side is the host, it does the cast: the other may lack one of the dtypes.
    target = device_at(device)
    if target.host:
        return astype(moved(result, target, blocking), dtype or x.dtype)
    return moved(astype(result, dtype or x.dtype), target)


@method
def cpu(x: Tensor) -> Tensor:
    """`x` on the host."""
    return to(x, "cpu")


@method
def cuda(x: Tensor, device_id: Any = None, blocking: bool = True) -> Tensor:
    """`x` on a GPU."""
    return moved(x, card_at("gpu", device_id))


@attribute
def device(x: Tensor) -> Device:
    """`place`, as PyTorch spells it."""
    return Device(x.place)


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
    """`x` itself. As in Paddle, it stops sharing its base's memory if it was not contiguous there."""
    if not views.is_contiguous(x):
        views.unshare(x)
    return x


@method
def set_value(x: Tensor, value: Any) -> None:
    """Overwrites the elements, outside the tape, with a tensor or array of the same shape and dtype."""
    new = to_tensor(value, x.dtype if isinstance(value, list | int | float) else None)
    if x.dtype is not new.dtype or not sizes.shapes_agree(x._shape, new._shape):
        raise ValueError(f"set_value: cannot write {new._type} elements into a {x._type} tensor")
    views.reset(x, reshaped(new, *x._shape), "set_value")


@method
def copy_(x: Tensor, other: Any, blocking: bool = True) -> Tensor:
    """Overwrites the elements with those of `other`, converted and broadcast."""
    base = views.base_of(x)
    in_leaf = (x._tracked and x.is_leaf) or (base._tracked and base._edge is None)
    with state.grad_mode(state.thread.grad_enabled and not in_leaf):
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

    method(named(convert, name, f"`x` as {dtype.name}."))


for _name, _dtype in ({x.name: x for x in dtypes.ALL} | PYTORCH_NAMES).items():
    _converter(_name, _dtype)
