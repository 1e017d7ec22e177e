"""Special functions and their kin: how they are read from model files, and written to them."""

from __future__ import annotations

import functools
from typing import Any

from oarlock import paddle
from oarlock.graph import OPS, TensorType, Value
from oarlock.ops import special
from oarlock.ops.movement import expand
from oarlock.paddle._opset.emitting import emit
from oarlock.paddle._opset.schema import f32, f64, i32, operator
from oarlock.paddle._opset.writing_rules import RULES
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


def _incomplete_gamma(out: TensorType, a: Value, x: Value, *, upper: bool) -> Value:
    above = emit("gammaincc", out, expand(a, shape=out.shape), expand(x, shape=out.shape))
    return above if upper else 1 - above


for _name in ("lgamma", "erfinv", "i0", "i0e", "i1", "i1e", "copysign", "nextafter"):
    RULES[OPS[_name]] = functools.partial(emit, _name)
RULES[special.polygamma] = lambda out, x, n: emit("polygamma", out, x, n=n) if n else emit("digamma", out, x)
RULES[special.incomplete_gamma] = _incomplete_gamma
