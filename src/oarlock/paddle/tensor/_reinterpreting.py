"""Views that read a tensor's memory in another way."""

from __future__ import annotations

from oarlock.graph import DType, sizes
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor._subscripts import relabelled
from oarlock.runtime.tensor import views
from oarlock.runtime.tensor.overlays import Joined, Split


def overlaid(x: Tensor, step: views.Link) -> Tensor:
    return views.view(x, step)  # type: ignore[return-value]


def reinterpreted(name: str, x: Tensor, dtype: DType) -> Tensor:
    """A view of the bytes of `x` in another dtype. The length of the last axis adapts."""
    if dtype is x.dtype:
        return relabelled(x, x._shape)
    if dtype.itemsize == x.dtype.itemsize:
        return relabelled(overlaid(x, Split(x.dtype, dtype)), x._shape)
    if not x.ndim or not sizes.maybe_equal(x._shape[-1] * x.dtype.itemsize % dtype.itemsize, 0):
        raise ValueError(f"{name}: the last axis of {x._type} is no whole number of {dtype.name}")
    shape = (*x._shape[:-1], x._shape[-1] * x.dtype.itemsize // dtype.itemsize)
    if dtype.itemsize < x.dtype.itemsize:
        return relabelled(overlaid(x, Split(x.dtype, dtype)), shape)
    return overlaid(relabelled(x, (*shape, dtype.itemsize // x.dtype.itemsize)), Joined(x.dtype, dtype))
