"""Special functions and their kin."""

from __future__ import annotations

from typing import Any

from oarlock import paddle
from oarlock.paddle._opset.schema import f32, f64, i32, operator
from oarlock.paddle._tensor import Tensor

_PLAIN = "lgamma digamma erfinv gammaln gammaincc i0 i0e i1 i1e copysign nextafter fmax fmin heaviside"
for _name in _PLAIN.split():
    operator(_name, named=False)(getattr(paddle, _name))


@operator()
def polygamma(x: Tensor, *, n: i32) -> Any:
    return paddle.polygamma(x, n)


@operator()
def logit(x: Tensor, *, eps: f64 = 1e-6) -> Any:
    return paddle.logit(x, eps)


@operator()
def stanh(x: Tensor, *, scale_a: f32 = 0.67, scale_b: f32 = 1.7159) -> Any:
    return paddle.stanh(x, scale_a, scale_b)
