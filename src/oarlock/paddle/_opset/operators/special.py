"""Special functions and their kin."""

from __future__ import annotations

from typing import Any

from oarlock import paddle
from oarlock.paddle._opset.schema import f32, f64, i32, operator
from oarlock.paddle._tensor import Tensor

for _name in ("lgamma", "digamma", "erfinv"):
    operator(_name, f"{_name}(X)", named=False)(getattr(paddle, _name))
for _name in ("gammaln", "gammaincc", "i0", "i0e", "i1", "i1e", "copysign", "nextafter"):
    operator(_name, named=False)(getattr(paddle, _name))
for _name in ("fmax", "fmin", "heaviside"):
    operator(_name, f"elementwise_{_name}(X, Y)", named=False)(getattr(paddle, _name))


@operator()
def polygamma(x: Tensor, *, n: i32) -> Any:
    return paddle.polygamma(x, n)


@operator("logit(X)")
def logit(x: Tensor, *, eps: f64 = 1e-6) -> Any:
    return paddle.logit(x, eps)


@operator("stanh(X)")
def stanh(x: Tensor, *, scale_a: f32 = 0.67, scale_b: f32 = 1.7159) -> Any:
    return paddle.stanh(x, scale_a, scale_b)
