"""Members of `Tensor` that only Paddle's older code, or only its programs' values, have."""

from __future__ import annotations

from typing import Any

from oarlock.paddle._core.publish import api, attribute, method
from oarlock.paddle._tensor import Tensor
from oarlock.runtime.tensor import views


@attribute
def is_parameter(x: Tensor) -> bool:
    """Whether it is a parameter."""
    return x._is_parameter


@attribute
def _place_str(x: Tensor) -> str:
    return str(x.place)


@method
def _grad_name(x: Tensor) -> str:
    return f"{x.name}@GRAD"


@method
def _inplace_version(x: Tensor) -> int:
    return int(x.inplace_version)


@api("_is_shared_underline_tensor_with", function=False)
def _is_shared_buffer_with(x: Tensor, other: Tensor) -> bool:
    """Whether a write to one may show in the other."""
    return views.base_of(x)._cell is views.base_of(other)._cell


@method
def is_dense_tensor_type(x: Tensor) -> bool:
    """True: sparse tensors and tensor arrays are of other classes."""
    return True


@method
def is_same_shape(x: Tensor, y: Tensor) -> bool:
    """Whether the shapes are equal. `y` may be sparse."""
    return x.shape == y.shape


@method
def _zero_grads(x: Tensor) -> None:
    x.clear_grad()


@method
def sparse_dim(x: Tensor) -> int:
    """0: no axis is sparse."""
    return 0


@method
def dense_dim(x: Tensor) -> int:
    """The number of axes."""
    return x.ndim


@method
def is_coalesced(x: Tensor) -> bool:
    """False: it has no coordinates."""
    return False


@method
def _grad_value(x: Tensor) -> Any:
    return None if x.grad is None else x.grad.get_tensor()


@api("_copy_gradient_from", function=False)
def _set_grad_ivar(x: Tensor, value: Tensor) -> None:
    x.grad = value


@attribute
def grad_name(x: Tensor) -> str:
    """The name of its gradient in a program."""
    return _grad_name(x)
