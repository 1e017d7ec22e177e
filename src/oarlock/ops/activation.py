"""Activation functions."""

from __future__ import annotations

import math

from oarlock.graph import Value
from oarlock.graph.dtypes import FLOATS, REALS
from oarlock.ops.define import composite
from oarlock.ops.elementwise import erf, exp, maximum, minimum, tanh, to, where, widened


@composite(REALS)
def relu(x: Value) -> Value:
    return maximum(x, 0)


@composite(FLOATS)
def relu6(x: Value) -> Value:
    return minimum(maximum(x, 0), 6)


@composite(FLOATS)
def sigmoid(x: Value) -> Value:
    return to(1 / (1 + exp(-widened(x))), x.dtype)


relu.grad = lambda g, out, x: where(out > 0, g, 0)
relu6.grad = lambda g, out, x: where((out > 0) & (out < 6), g, 0)
sigmoid.grad = lambda g, out, x: g * out * (1 - out)


@composite(FLOATS)
def gelu(x: Value, *, approximate: bool) -> Value:
    wide = widened(x)
    if approximate:
        step = tanh(math.sqrt(2 / math.pi) * (wide + 0.044715 * wide * wide * wide))
    else:
        step = erf(wide * math.sqrt(0.5))
    return to(0.5 * wide * (1 + step), x.dtype)
