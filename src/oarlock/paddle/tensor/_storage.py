"""The members of `Tensor` that deal with its memory. Many are private in Paddle, yet projects use them."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable
from typing import Any

from oarlock.graph import TensorType
from oarlock.paddle._core.arguments import ShapeLike, axis_of
from oarlock.paddle._core.call import reshaped, written
from oarlock.paddle._core.dtypes import VarKind
from oarlock.paddle._core.publish import api, method
from oarlock.paddle._place import device_at
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor._subscripts import relabelled
from oarlock.paddle.tensor.creation import clone, new_shape, zeros
from oarlock.runtime.lazy.values import Lazy
from oarlock.runtime.tensor import placement, sharing, state, views
from oarlock.runtime.tensor.base import wrap
from oarlock.runtime.tensor.dispatch import value_of


def _take_on(x: Tensor, source: Any) -> Tensor:
    """`x` stands for the memory of `source` from now on, and keeps its place on the tape."""
    with state.grad_mode(False):
        tracked, edge = x._tracked, x._edge
        views.become(x, views.detach(source))
        x._tracked, x._edge = tracked, edge
    return x


@method
def value(x: Tensor) -> Tensor:
    """`x` itself, for programs that write `x.value().get_tensor()`."""
    return x


def _without_elements(type: TensorType) -> Any:
    nothing = Lazy()
    nothing.type, nothing.device, nothing.pending, nothing.buffer = type, state.current_device(), None, None
    nothing.error = ValueError("its memory was cleared, or never set")
    return wrap(nothing)


def unset(dtype: Any = None) -> Tensor:
    """A tensor that has no elements until something is assigned to it."""
    tensor: Tensor = _without_elements(zeros([], dtype)._type)
    return tensor


@api("_clear", "_clear_dataptr", "_clear_to_zero_allocation", function=False)
def _clear_data(x: Tensor) -> None:
    """Lets go of the memory. The shape stays, and `set_value` gives it elements again."""
    with state.on(placement.device_of(x)):
        _take_on(x, _without_elements(x._type))


@method
def _is_initialized(x: Tensor) -> bool:
    found = getattr(value := value_of(x), "piece", value)  # a rank outside a sharded tensor's mesh has none
    return found is not None and (found.pending is not None or found.buffer is not None)


@method
def data_ptr(x: Tensor) -> int:
    """The address on the host of the elements in row-major order, or 0 if there are none.

    Read there for as long as `x` lives and is not written to. To write from outside, use `to_dlpack`.
    """
    return sharing.address_of(x) if x._type.size != 0 and _is_initialized(x) else 0


@api("_unsafe_share_buffer_to", function=False)
def _share_buffer_to(x: Tensor, other: Tensor) -> None:
    """From now on `other` shares the first elements of `x`, in its own shape if there are enough."""
    fits = _numel(other) <= _numel(x) and _is_initialized(x)
    _take_on(other, _leading(x, other._shape) if fits else x)


@method
def _share_underline_tensor_to(x: Tensor, other: Tensor) -> None:
    """From now on `other` shares the memory of `x`, in its own shape if that has as many elements."""
    _take_on(other, _leading(x, other._shape) if other._type.size == x._type.size else x)


def _leading(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    """A view of the first elements of `x`, in that shape."""
    if shape == x._shape:
        return x
    return relabelled(relabelled(x.detach(), (_numel(x),))[: math.prod(shape)], shape)


@method
def _numel(x: Tensor) -> int:
    return int(x._type.size)


@method
def _md5sum(x: Tensor) -> str:
    return hashlib.md5(x.numpy().tobytes(), usedforsecurity=False).hexdigest()


@method
def _slice(x: Tensor, begin_idx: int, end_idx: int) -> Tensor:
    return x.detach()[begin_idx:end_idx]  # type: ignore[no-any-return]


@method
def _copy_to(x: Tensor, place: Any, blocking: bool = True) -> Tensor:
    copy: Tensor = placement.moved(clone(x.detach()), device_at(place), blocking)
    return copy


@method
def _to(
    x: Tensor, device: Any = None, dtype: Any = None, blocking: Any = None, copy_tensor: Any = None
) -> Tensor:
    """`to`, in place."""
    return _take_on(x, x.detach().to(device=device, dtype=dtype))


@method
def _use_gpudnn(x: Tensor, use: bool = True) -> Tensor:
    """`x` itself: each device chooses its own kernels."""
    return x


@method
def _grad_ivar(x: Tensor) -> Tensor | None:
    return x.grad


@method
def stride(x: Tensor, dim: int | None = None) -> Any:
    """How many elements apart neighbours lie along each axis, or along one."""
    found = list(views.strides_of(x))
    return found if dim is None else found[axis_of("stride", x, dim)]


@method
def resize_(x: Tensor, shape: ShapeLike, fill_zero: bool = False, name: str | None = None) -> Tensor:
    """Gives `x` another shape, dropping elements from its end or adding zeros there."""
    found = new_shape("resize_", shape)
    if math.prod(found) <= _numel(x):
        return _take_on(x, _leading(x, found))
    flat = zeros([math.prod(found)], x.dtype)
    flat[: _numel(x)] = x.detach().flatten()
    return _take_on(x, reshaped(flat, *found))


@method
def set_(
    x: Tensor, source: Tensor | None = None, shape: Any = None, stride: Any = None, offset: int = 0,
    name: str | None = None,
) -> Tensor:  # fmt: skip
    """Makes `x` stand for the memory of `source`, or for a part of it that starts `offset` bytes in."""
    if source is None or (shape is None and stride is None and not offset):
        return _take_on(x, zeros([0], x.dtype) if source is None else source)
    shape = source._shape if shape is None else shape
    return _take_on(x, source.as_strided(shape, stride or zeros(shape).stride(), offset))


@method
def apply(x: Tensor, func: Callable[[Tensor], Tensor]) -> Tensor:
    """`func(x)`, for a tensor that needs no gradient."""
    if not x.stop_gradient:
        raise RuntimeError("apply: the tensor needs a gradient")
    return func(x)


@method
def apply_(x: Tensor, func: Callable[[Tensor], Tensor]) -> Tensor:
    """`apply`, in place."""
    return written(x, apply(x, func), "apply_")


@method
def is_dense(x: Tensor) -> bool:
    """Whether all the elements are in this process."""
    return not x.is_dist()


@api("is_sparse_coo", "is_sparse_csr", "is_selected_rows", function=False)
def is_sparse(x: Tensor) -> bool:
    """False: sparse tensors are of another class."""
    return False


def _set_data(x: Tensor, source: Tensor) -> None:
    _take_on(x, source)


def _grad_fn(x: Tensor) -> Any:
    value_of(x)
    return x._edge[0] if isinstance(x._edge, tuple) else None


_MEMBERS: dict[str, Any] = {
    "data": property(views.detach, _set_data, doc="The elements without their history."),
    "strides": property(stride),
    "get_strides": stride,
    "itemsize": property(lambda x: x.dtype.itemsize, doc="The bytes that one element takes."),
    "grad_fn": property(_grad_fn, doc="The step of the tape that made this tensor, or None."),
    "inplace_version": property(
        lambda x: (x._view.cell if x._view else x._cell).version, doc="Counts writes."
    ),
    "layout": "NCHW",
    "type": VarKind.DENSE_TENSOR,
}
for _name, _member in _MEMBERS.items():
    setattr(Tensor, _name, _member)
