"""Kernels that save launches: for composites, for patterns, and for an operator of the vendor's own."""

import numpy as np

from oarlock.plugin import example, operator, ops
from oarlock_abacus.library import WIDE_FLOATS, launch


# A composite that has a kernel is handed over whole, and not opened into primitives.
@launch("softmax", WIDE_FLOATS, reuses=[(0,)])
def softmax(x, axis):
    weights = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return weights / weights.sum(axis, keepdims=True)


# Oarlock checks the indices beside it, so it only has to survive bad ones.
@launch("embedding", WIDE_FLOATS)
def embedding(x, weight, padding_idx):
    rows = np.take(weight, x, 0, mode="clip")
    return rows if padding_idx is None else np.where((x == padding_idx)[..., None], 0, rows)


# The parameter and its moments are updated where they lie.
@launch("adamw", WIDE_FLOATS, reuses=[(0,), (8,), (9,), (10,)])
def adamw(param, grad, rate, l1, l2, decay, power1, power2, mean, square, peak, beta1, beta2, epsilon):
    real = param.dtype.type
    grad, mean, square = (x.astype(real, copy=False) for x in (grad, mean, square))
    grad = grad if l1 is None else grad + l1 * np.sign(param)
    grad = grad if l2 is None else grad + l2 * param
    one, beta1, beta2, epsilon = map(real, (1, beta1, beta2, epsilon))
    moments = [beta1 * mean + (one - beta1) * grad, beta2 * square + (one - beta2) * (grad * grad)]
    moments += [] if peak is None else [np.maximum(peak, moments[1])]
    root = np.sqrt(one - power2)
    change = rate * root / (one - power1) * (moments[0] / (np.sqrt(moments[-1]) + epsilon * root))
    return (param if decay is None else (one - rate * decay) * param) - change, *moments


# Patterns. The card lists them as its `fused_operators`, so each takes the place of its body.
@operator(example((3, 19), (19, 7), (7,)))
def abacus_linear_relu(x, weight, bias):
    return ops.relu(ops.linear(x, weight, bias))


@operator(example((3, 19), (19,), (3, 1)))
def abacus_multiply_add(x, y, z):
    return x * y + z


launch(
    "abacus_linear_relu", WIDE_FLOATS, lambda x, weight, bias: np.maximum(x @ weight + bias, x.dtype.type(0))
)
launch("abacus_multiply_add", WIDE_FLOATS, lambda x, y, z: x * y + z, reuses=[(0, 1, 2)])


# An operator that programs call. Its body gives it types, a gradient, and a way to run on other devices.
@operator(example((3, 37), scale=0.5))
def abacus_squared_relu(x, *, scale):
    return ops.square(ops.relu(x)) * scale


@launch("abacus_squared_relu", WIDE_FLOATS)
def squared_relu(x, scale):
    return np.maximum(x, 0) ** 2 * scale


@launch("abacus_squared_relu_grad", WIDE_FLOATS)
def squared_relu_grad(x, result, by_result, forward, **types):
    return np.where(x > 0, by_result * 2 * x * dict(forward)["scale"], 0)
