"""Activation functions."""

from __future__ import annotations

from oarlock.graph import Op, dtypes, sizes
from oarlock.ops import activation, elementwise, indexing, normalization
from oarlock.paddle._core.aliasing import updated
from oarlock.paddle._core.arguments import axis_of, choice, shape_of
from oarlock.paddle._core.call import call, converted, reshaped, written
from oarlock.paddle._core.dtypes import DTypeLike, as_dtype
from oarlock.paddle._core.publish import public
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.functional._arguments import is_channels_last
from oarlock.paddle.tensor.math import sigmoid, tanh
from oarlock.paddle.tensor.random import rand
from oarlock.runtime.capture.control_flow import only_in_training
from oarlock.runtime.tensor.placement import follows_inputs

__all__ = [
    "celu", "elu", "elu_", "gelu", "glu", "gumbel_softmax", "hardshrink", "hardsigmoid", "hardswish",
    "hardtanh", "hardtanh_", "leaky_relu", "leaky_relu_", "log_sigmoid", "log_softmax", "logsigmoid",
    "maxout", "mish", "prelu", "relu", "relu6", "relu_", "rrelu", "selu", "sigmoid", "silu", "softmax",
    "softmax_", "softplus", "softshrink", "softsign", "swiglu", "swish", "tanh", "tanh_", "tanhshrink",
    "thresholded_relu", "thresholded_relu_",
]  # fmt: skip


def _is_complex(x: Tensor) -> bool:
    return isinstance(x, Tensor) and x.dtype.kind == "complex"


def relu(x: Tensor, name: str | None = None) -> Tensor:
    """`max(x, 0)`."""
    return call(activation.relu, x)


def relu_(x: Tensor, name: str | None = None) -> Tensor:
    """`relu` in place."""
    return updated(x, relu(x), "relu_")


def relu6(x: Tensor, name: str | None = None) -> Tensor:
    """`x` limited to [0, 6]."""
    return call(activation.relu6, x)


def leaky_relu(x: Tensor, negative_slope: float = 0.01, name: str | None = None) -> Tensor:
    """`x` where positive, and `negative_slope * x` elsewhere."""
    return call(activation.leaky_relu, x, negative_slope=float(negative_slope))


def leaky_relu_(x: Tensor, negative_slope: float = 0.01, name: str | None = None) -> Tensor:
    """`leaky_relu` in place."""
    return updated(x, leaky_relu(x, negative_slope), "leaky_relu_")


@follows_inputs
def rrelu(
    x: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = True, name: str | None = None
) -> Tensor:
    """A leaky ReLU with random slopes from `lower` to `upper`, or outside training with their mean."""
    if not 0 <= lower <= upper <= 1:
        raise ValueError(f"rrelu: needs 0 <= lower <= upper <= 1, not {lower} and {upper}")
    mean = (lower + upper) / 2
    if not training:
        return leaky_relu(x, mean)
    slopes = rand(shape_of("rrelu", x), x.dtype) * (upper - lower) + lower
    return only_in_training(call(elementwise.where, x < 0, x * slopes, x), lambda: leaky_relu(x, mean))


def prelu(x: Tensor, weight: Tensor, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """Scales the negative elements by `weight`: one slope, or one for each channel."""
    last = len(shape_of("prelu", x)) - 1
    return call(activation.prelu, x, weight, axis=last if is_channels_last("prelu", data_format) else 1)


def elu(x: Tensor, alpha: float = 1.0, name: str | None = None) -> Tensor:
    """`x` where positive, and `alpha * (exp(x) - 1)` elsewhere."""
    return call(activation.elu, x, alpha=float(alpha))


def elu_(x: Tensor, alpha: float = 1.0, name: str | None = None) -> Tensor:
    """`elu` in place."""
    return updated(x, elu(x, alpha), "elu_")


def selu(
    x: Tensor, scale: float = 1.0507009873554805, alpha: float = 1.6732632423543772, name: str | None = None
) -> Tensor:
    """`scale * elu(x, alpha)`."""
    if scale <= 1 or alpha < 0:
        raise ValueError(f"selu: needs scale > 1 and alpha >= 0, not {scale} and {alpha}")
    return call(activation.selu, x, scale=float(scale), alpha=float(alpha))


def celu(x: Tensor, alpha: float = 1.0, name: str | None = None) -> Tensor:
    """`x` where positive, and `alpha * (exp(x / alpha) - 1)` elsewhere."""
    if alpha == 0:
        raise ZeroDivisionError("celu: alpha is 0")
    return call(activation.celu, x, alpha=float(alpha))


@public
def gelu(x: Tensor, approximate: bool | str = False, name: str | None = None) -> Tensor:
    """`x * (1 + erf(x / sqrt(2))) / 2`: `x` times the normal distribution function of `x`.

    With `approximate` True or "tanh", it is `x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))) / 2`.
    """
    choice("gelu", "approximate", approximate, (False, True, "none", "tanh"))
    return call(activation.gelu, x, approximate=approximate in (True, "tanh"))


@public
def silu(x: Tensor, inplace: bool = False, name: str | None = None) -> Tensor:
    """`x * sigmoid(x)`."""
    y = x * sigmoid(x) if _is_complex(x) else call(activation.silu, x)
    return written(x, y, "silu") if inplace else y


def swish(x: Tensor, name: str | None = None) -> Tensor:
    """Another name for `silu`."""
    return call(activation.silu, x)


def mish(x: Tensor, name: str | None = None) -> Tensor:
    """`x * tanh(softplus(x))`."""
    return call(activation.mish, x)


def tanh_(x: Tensor, name: str | None = None) -> Tensor:
    """`tanh` in place."""
    return updated(x, tanh(x), "tanh_")


def hardsigmoid(x: Tensor, slope: float = 0.1666667, offset: float = 0.5, name: str | None = None) -> Tensor:
    """`slope * x + offset`, limited to [0, 1]."""
    return call(activation.hardsigmoid, x, slope=float(slope), offset=float(offset))


def hardswish(x: Tensor, name: str | None = None) -> Tensor:
    """`x * relu6(x + 3) / 6`. A complex number is limited by its real part."""
    if _is_complex(x):
        return call(elementwise.where, x.real() >= 3, x, (x * (x + 3) / 6).masked_fill(x.real() <= -3, 0))
    return call(activation.hardswish, x)


def hardtanh(x: Tensor, min: float = -1.0, max: float = 1.0, name: str | None = None) -> Tensor:
    """`x` limited to [min, max]."""
    if min > max:
        raise ValueError(f"hardtanh: min {min} exceeds max {max}")
    return call(activation.hardtanh, x, low=float(min), high=float(max))


def hardtanh_(x: Tensor, min: float = -1.0, max: float = 1.0, name: str | None = None) -> Tensor:
    """`hardtanh` in place."""
    return updated(x, hardtanh(x, min, max), "hardtanh_")


@public
def softplus(x: Tensor, beta: float = 1, threshold: float = 20, name: str | None = None) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`, and `x` itself once `beta * x` passes `threshold`."""
    if _is_complex(x):
        return call(elementwise.where, x.real() * beta > threshold, x, (x * beta).exp().log1p() / beta)
    return call(activation.softplus, x, beta=float(beta), threshold=float(threshold))


def softsign(x: Tensor, name: str | None = None) -> Tensor:
    """`x / (1 + |x|)`."""
    return x / (1 + x.abs()) if _is_complex(x) else call(activation.softsign, x)


@public
def log_sigmoid(x: Tensor, name: str | None = None) -> Tensor:
    """`log(sigmoid(x))`, without overflow."""
    return -softplus(-x) if _is_complex(x) else call(activation.log_sigmoid, x)


logsigmoid = log_sigmoid


@public
def softshrink(x: Tensor, threshold: float = 0.5, name: str | None = None) -> Tensor:
    """Moves each element towards 0 by `threshold`, and no further than 0."""
    if threshold < 0:
        raise ValueError(f"softshrink: threshold must be at least 0, not {threshold}")
    return call(activation.softshrink, x, threshold=float(threshold))


@public
def hardshrink(x: Tensor, threshold: float = 0.5, name: str | None = None) -> Tensor:
    """Zeroes the elements that are nearer to 0 than `threshold`."""
    return call(activation.hardshrink, x, threshold=float(threshold))


def tanhshrink(x: Tensor, name: str | None = None) -> Tensor:
    """`x - tanh(x)`."""
    return call(activation.tanhshrink, x)


def thresholded_relu(
    x: Tensor, threshold: float = 1.0, value: float = 0.0, name: str | None = None
) -> Tensor:
    """`x` above `threshold`, and `value` elsewhere."""
    return call(activation.thresholded_relu, x, threshold=float(threshold), value=float(value))


def thresholded_relu_(
    x: Tensor, threshold: float = 1.0, value: float = 0.0, name: str | None = None
) -> Tensor:
    """`thresholded_relu` in place."""
    return updated(x, thresholded_relu(x, threshold, value), "thresholded_relu_")


@public
def glu(x: Tensor, axis: int = -1, name: str | None = None) -> Tensor:
    """The first half along `axis`, times the sigmoid of the second."""
    return call(activation.glu, x, axis=axis_of("glu", x, axis))


def swiglu(x: Tensor, y: Tensor | None = None, name: str | None = None) -> Tensor:
    """`silu(x) * y`. Without `y`, they are the two halves of the last axis."""
    shape_of("swiglu", x)
    gate, values = x.chunk(2, -1) if y is None else (x, y)
    return call(elementwise.multiply, silu(gate), values)


def maxout(x: Tensor, groups: int, axis: int = 1, name: str | None = None) -> Tensor:
    """The greatest of each `groups` successive channels."""
    shape, axis = shape_of("maxout", x), axis_of("maxout", x, axis)
    if groups < 1 or not sizes.maybe_equal(shape[axis] % groups, 0):
        raise ValueError(f"maxout: {shape[axis]} channels do not divide into groups of {groups}")
    x = reshaped(x, *shape[:axis], shape[axis] // groups, groups, *shape[axis + 1 :])
    # Not `max`, which would share the gradient among ties.
    peaks: Tensor = call(indexing.take_along_axis, x, x.argmax(axis + 1, True), axis=axis + 1).squeeze(
        axis + 1
    )
    return peaks


def _along(op: Op, x: Tensor, axis: int, dtype: DTypeLike) -> Tensor:
    if not shape_of(op.name, x):
        return reshaped(_along(op, reshaped(x, 1), axis, dtype))
    return call(op, x if dtype is None else converted(x, as_dtype(dtype)), axis=axis_of(op.name, x, axis))


@public
def softmax(
    x: Tensor, axis: int = -1, dtype: DTypeLike = None, name: str | None = None, *, out: Tensor | None = None
) -> Tensor:
    """`exp(x) / sum(exp(x))` along `axis`, without overflow. `x` is first cast to `dtype`."""
    result = _along(normalization.softmax, x, axis, dtype)
    return result if out is None else written(out, result, "softmax")


def softmax_(x: Tensor, axis: int = -1, dtype: DTypeLike = None, name: str | None = None) -> Tensor:
    """`softmax` in place."""
    return updated(x, softmax(x, axis, dtype), "softmax_")


def log_softmax(x: Tensor, axis: int = -1, dtype: DTypeLike = None, name: str | None = None) -> Tensor:
    """`x - log(sum(exp(x)))` along `axis`, without overflow. `x` is first cast to `dtype`."""
    return _along(normalization.log_softmax, x, axis, dtype)


@follows_inputs
def gumbel_softmax(
    x: Tensor, temperature: float = 1.0, hard: bool = False, axis: int = -1, name: str | None = None
) -> Tensor:
    """A soft draw of a class, from logits. A `hard` one is one-hot, with the soft one's gradient."""
    if temperature <= 0:
        raise ValueError(f"gumbel_softmax: temperature must be positive, not {temperature}")
    if not shape_of("gumbel_softmax", x):
        return softmax(x)
    noise = -(-rand(x._shape, dtypes.accumulator(x.dtype)).clip(1e-20).log()).log()
    y: Tensor = converted(softmax((converted(x, noise.dtype) + noise) / temperature, axis), x.dtype)
    if hard:
        y = y.new_zeros(y.shape).put_along_axis(y.argmax(axis, True), 1, axis) + (y - y.detach())
    return y
