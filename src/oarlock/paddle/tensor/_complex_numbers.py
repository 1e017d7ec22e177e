"""Complex numbers and their parts. A real tensor counts as complex numbers whose imaginary parts are 0."""

from __future__ import annotations

import math

from oarlock.graph import dtypes, sizes
from oarlock.ops import elementwise, trigonometry
from oarlock.paddle._core.arguments import Name
from oarlock.paddle._core.call import Scalar, call, converted, expanded
from oarlock.paddle._core.promotion import floating, promoted
from oarlock.paddle._core.publish import api
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor._reinterpreting import overlaid
from oarlock.paddle.tensor.creation import clone
from oarlock.runtime.tensor.overlays import Joined, Part, Split


@api(method=False)
def complex(real: Tensor, imag: Tensor, name: Name = None) -> Tensor:
    """`real + i * imag`."""
    return call(elementwise.complex_, *promoted("complex", real, imag))


@api()
def polar(abs: Tensor, angle: Tensor, name: Name = None) -> Tensor:
    """The complex numbers with these moduli and arguments."""
    return complex(abs * angle.cos(), abs * angle.sin())


@api()
def real(x: Tensor, name: Name = None) -> Tensor:
    """A view of the real parts."""
    return overlaid(x, Part(imaginary=False)) if x.is_complex() else clone(x)


@api()
def imag(x: Tensor, name: Name = None) -> Tensor:
    """A view of the imaginary parts."""
    return overlaid(x, Part(imaginary=True)) if x.is_complex() else expanded(Scalar(0, x.dtype), x._shape)


@api()
def conj(x: Tensor, name: Name = None) -> Tensor:
    """The complex conjugates."""
    return call(elementwise.conj, x) if x.is_complex() else clone(x)


@api()
def angle(x: Tensor, name: Name = None) -> Tensor:
    """The arguments, from -pi to pi. At 0, the gradient is 0."""
    if not x.is_complex():
        x = floating(x)
        return call(elementwise.where, x != x, x, converted(x < 0, x.dtype) * math.pi)
    x = call(elementwise.where, x == 0, x.detach(), x)
    return call(trigonometry.atan2, imag(x), real(x))


@api()
def isreal(x: Tensor, name: Name = None) -> Tensor:
    """True where the imaginary part is 0."""
    return ~converted(imag(x), dtypes.bool_)


@api("view_as_complex")
def as_complex(x: Tensor, name: Name = None) -> Tensor:
    """A view of the complex numbers whose two parts lie along the last axis."""
    if x.ndim == 0 or not sizes.maybe_equal(x._shape[-1], 2):
        raise ValueError(f"as_complex: the last axis must have length 2, but x is {x._type}")
    if x.dtype not in (dtypes.float32, dtypes.float64):
        return complex(x[..., 0], x[..., 1])
    return overlaid(x, Joined(x.dtype, dtypes.complex_of(x.dtype)))


@api("view_as_real")
def as_real(x: Tensor, name: Name = None) -> Tensor:
    """A view of the two parts of each complex number, along a new last axis."""
    if not x.is_complex():
        raise TypeError(f"as_real: needs complex numbers, but x is {x._type}")
    return overlaid(x, Split(x.dtype, dtypes.real_of(x.dtype)))
