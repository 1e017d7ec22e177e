"""ONNX rules for the operators of layers: activations, norms, convolutions, pooling and resizing."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from oarlock.export.onnx.nodes import emit, has, known, rule, target
from oarlock.graph import Shape, Size, TensorType, Value, sizes
from oarlock.graph.dtypes import float32
from oarlock.ops import activation, convolution, normalization, pooling, resize, sampling
from oarlock.ops.arithmetic import clip
from oarlock.ops.creation import constant
from oarlock.ops.elementwise import round_, to
from oarlock.ops.movement import along, concat, filled, move_axis, pad, reshape
from oarlock.ops.reduction import mean
from oarlock.ops.windows import Window

for _op, _kind in {
    activation.relu: "Relu",
    activation.sigmoid: "Sigmoid",
    activation.softsign: "Softsign",
    activation.hardswish: "HardSwish",
    activation.mish: "Mish",
    activation.elu: "Elu",
}.items():
    rule(_op)(functools.partial(emit, _kind))
rule(activation.relu6)(lambda out, x: clip(x, 0, 6))
rule(activation.hardtanh)(lambda out, x, low, high: clip(x, low, high) if low <= high else None)
rule(activation.leaky_relu)(lambda out, x, negative_slope: emit("LeakyRelu", out, x, alpha=negative_slope))
rule(activation.selu)(lambda out, x, scale, alpha: emit("Selu", out, x, alpha=alpha, gamma=scale))
rule(activation.hardsigmoid)(
    lambda out, x, slope, offset: emit("HardSigmoid", out, x, alpha=slope, beta=offset)
)
rule(activation.hardswish)(lambda out, x: x * activation.hardsigmoid(x, slope=1 / 6, offset=0.5))
rule(activation.silu)(lambda out, x: x * activation.sigmoid(x))
rule(activation.mish)(lambda out, x: x * emit("Tanh", out, emit("Softplus", out, x)))
rule(activation.gelu)(
    lambda out, x, approximate: emit("Gelu", out, x, approximate="tanh" if approximate else "none")
)


@rule(activation.gelu)
def _gelu(out: TensorType, x: Value, *, approximate: bool) -> Value | None:
    """In the order in which runtimes recognise it."""
    return None if approximate else x * (emit("Erf", out, x / math.sqrt(2)) + 1) * 0.5


@rule(activation.softplus)
def _softplus(out: TensorType, x: Value, *, beta: float, threshold: float) -> Value | None:
    """From 20 on, it equals `x` in float32 anyway."""
    return emit("Softplus", out, x) if beta == 1 and threshold >= 20 else None


@rule(activation.prelu)
def _prelu(out: TensorType, x: Value, weight: Value, *, axis: int) -> Value:
    shared = sizes.surely_equal(weight.type.size, 1)
    return emit(
        "PRelu", out, x, reshape(weight, shape=(1,)[: x.ndim]) if shared else along(weight, axis, x.ndim)
    )


def _softmax(kind: str, out: TensorType, x: Value, *, axis: int) -> Value:
    if target().opset >= 13:
        return emit(kind, out, x, axis=axis)
    rows = move_axis(x, axis, x.ndim - 1)  # before, it took all the axes from its own on
    return move_axis(emit(kind, rows.type, rows, axis=x.ndim - 1), x.ndim - 1, axis)


rule(normalization.softmax)(functools.partial(_softmax, "Softmax"))
rule(normalization.log_softmax)(functools.partial(_softmax, "LogSoftmax"))


def _or_filled(vector: Value | None, fill: int, like: Value, shape: Shape) -> Value:
    return filled(fill, like.dtype, shape) if vector is None else to(vector, like.dtype)


@rule(normalization.batch_norm)
def _batch_norm(out: TensorType, x: Value, *vectors: Any, axis: int, epsilon: float) -> Value | None:
    center, variance, weight, bias = vectors
    if axis != 1 or any(vector and vector.dtype is not x.dtype for vector in vectors):
        return None
    affine = _or_filled(weight, 1, x, center.shape), _or_filled(bias, 0, x, center.shape)
    return emit("BatchNormalization", out, x, *affine, center, variance, epsilon=epsilon)


@rule(normalization.layer_norm)
def _layer_norm(
    out: TensorType,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    *,
    begin_norm_axis: int,
    epsilon: float,
) -> Value:
    scale = _or_filled(weight, 1, x, x.shape[begin_norm_axis:])
    shift = [to(bias, x.dtype)] if bias else []
    return emit("LayerNormalization", out, x, scale, *shift, axis=begin_norm_axis, epsilon=epsilon)


@rule(normalization.group_norm)
def _group_norm(
    out: TensorType, x: Value, weight: Value | None, bias: Value | None, *, groups: int, epsilon: float
) -> Value | None:
    """Each group is a channel of `InstanceNormalization`, which all runtimes have."""
    if x.ndim > 2 and sizes.surely_equal(x.shape[1], groups):
        affine = _or_filled(weight, 1, x, (groups,)), _or_filled(bias, 0, x, (groups,))
        return emit("InstanceNormalization", out, x, *affine, epsilon=epsilon)
    if not isinstance(channels := x.shape[1], int) or x.dtype is not float32:
        return None
    grouped = reshape(x, shape=(x.shape[0], groups, channels // groups * sizes.product(x.shape[2:])))
    y = reshape(normalization.group_norm(grouped, None, None, groups=groups, epsilon=epsilon), shape=x.shape)
    y = y * along(to(weight, x.dtype), 1, x.ndim) if weight else y
    return y + along(to(bias, x.dtype), 1, x.ndim) if bias else y


def _sliding(window: tuple[Window, ...]) -> dict[str, Any]:
    return {
        "kernel_shape": tuple(axis.size for axis in window),
        "strides": tuple(axis.stride for axis in window),
        "pads": (*(axis.before for axis in window), *(axis.after for axis in window)),
    }


@rule(convolution.conv2d)
def _conv2d(out: TensorType, x: Value, weight: Value, *, groups: int, **sliding: Any) -> Value | None:
    if any(sizes.surely_equal(y.type.size, 0) for y in (x, weight)):
        return None
    # A runtime checks what that assumes by itself.
    window, _ = sizes.in_rule(lambda: convolution.geometry(x.shape, weight.shape, groups, **sliding))
    return emit("Conv", out, x, weight, group=groups, dilations=sliding["dilations"], **_sliding(window))


@rule(convolution.conv2d_transpose)
def _conv2d_transpose(
    out: TensorType, x: Value, weight: Value, *, shape: Shape, groups: int, **sliding: Any
) -> Value | None:
    window, _ = sizes.in_rule(lambda: convolution.geometry(shape, weight.shape, groups, **sliding))
    extra = tuple(
        size - ((count - 1) * axis.stride + axis.span - axis.before - axis.after)
        for size, count, axis in zip(shape[2:], x.shape[2:], window)
    )
    if not all(isinstance(n, int) for n in extra) or sizes.surely_equal(x.type.size, 0):
        return None
    attrs = _sliding(window) | {"group": groups, "dilations": sliding["dilations"], "output_padding": extra}
    return emit("ConvTranspose", out, x, weight, **attrs)


def _pool(kind: str, out: TensorType, x: Value, window: tuple[Window, ...], **attrs: Any) -> Value | None:
    """Runtimes differ on `ceil_mode`, so it is written as padding. They refuse a window of padding alone."""
    if any(max(axis.before, axis.after) >= axis.size for axis in window):
        return None
    return emit(kind, out, x, **_sliding(window), **attrs)


rule(pooling.max_pool2d)(lambda out, x, **attrs: _pool("MaxPool", out, x, pooling.pool_window(**attrs)))


@rule(pooling.avg_pool2d)
def _avg_pool2d(out: TensorType, x: Value, *, exclusive: bool, **attrs: Any) -> Value | None:
    if attrs["ceil_mode"] and not exclusive:  # the padding counts, but not the overhang
        x = pad(x, 0, paddings=((0, 0), (0, 0), *attrs["paddings"]))
        return pooling.avg_pool2d(x, exclusive=True, **attrs | {"paddings": ((0, 0), (0, 0))})
    return _pool("AveragePool", out, x, pooling.pool_window(**attrs), count_include_pad=not exclusive)


@rule(pooling.adaptive_avg_pool2d)
def _adaptive_avg_pool2d(out: TensorType, x: Value, *, output_size: Shape) -> Value | None:
    pairs = list(zip(x.shape[2:], output_size))
    if all(sizes.surely_equal(count, 1) for count in output_size):
        return emit("GlobalAveragePool", out, x)
    if all(isinstance(size, int) and isinstance(count, int) and not size % count for size, count in pairs):
        blocks = tuple(size // count for size, count in pairs)
        return emit("AveragePool", out, x, kernel_shape=blocks, strides=blocks)
    changed = tuple(axis for axis, pair in enumerate(pairs, 2) if not sizes.surely_equal(*pair))
    whole = all(sizes.surely_equal(out.shape[axis], 1) for axis in changed)
    return mean(x, axis=changed, keepdim=True) if whole else None


def _factors(x: Value, shape: Shape, scales: Any) -> list[float] | None:
    """The given scales, or else whole ratios of the sizes, if those lead to the shape."""
    old = x.shape[x.ndim - len(shape) :]
    if not any(scales):
        ratios = [sizes.example(new) // max(sizes.example(size), 1) for size, new in zip(old, shape)]
        whole = all(sizes.surely_equal(size * n, new) for size, n, new in zip(old, ratios, shape))
        return [*map(float, ratios)] if whole else None
    # A runtime multiplies in float32, which may give another size.
    exact = all(
        factor
        and (
            int(np.float32(size) * np.float32(factor)) == new
            if isinstance(size, int)
            else np.float32(factor) == factor and sizes.surely_equal(sizes.scaled(size, factor), new)
        )
        for size, factor, new in zip(old, scales, shape)
    )
    return list(scales) if exact else None


def _resize(
    out: TensorType, x: Value, shape: Shape, scales: Any, mode: str, coordinates: str, **attrs: Any
) -> Any:
    factors = _factors(x, shape, scales)
    if x.ndim != len(shape) + 2 or (any(scales) and not factors):
        return None
    attrs |= {"mode": mode, "coordinate_transformation_mode": coordinates}
    nothing = known([], float32) if target().opset < 13 else None  # before, no input was optional
    if factors:
        return emit("Resize", out, x, nothing, known([1, 1, *factors], float32), **attrs)
    return emit("Resize", out, x, nothing, nothing, sizes=out.shape, **attrs)


def _picks_alike(size: Size, count: Size, scale: float | None) -> bool:
    """Paddle multiplies by the step and a runtime divides by the scale, which may round to other pixels."""
    if not isinstance(size, int) or not isinstance(count, int):
        return True
    positions, factor = (
        np.arange(count, dtype=np.float32),
        np.float32(scale or np.float32(count) / np.float32(size)),
    )
    step = np.float32(1 / scale) if scale else np.float32(size) / np.float32(count)
    return bool((np.floor(positions * step) == np.floor(positions / factor)).all())


@rule(resize.nearest_interp)
def _nearest_interp(out: TensorType, x: Value, *, shape: Shape, scales: Any) -> Any:
    if not all(map(_picks_alike, x.shape[2:], shape, scales)):
        return None
    if has("Resize", "nearest_mode"):
        return _resize(out, x, shape, scales, "nearest", "asymmetric", nearest_mode="floor")
    factors = _factors(x, shape, scales)
    if not factors or x.ndim != len(shape) + 2 or min(factors) < 1:
        return None
    return emit("Resize" if has("Resize") else "Upsample", out, x, known([1, 1, *factors], float32))


@rule(resize.linear_interp)
def _linear_interp(out: TensorType, x: Value, *, shape: Shape, scales: Any, coordinates: str) -> Any:
    if len(shape) not in (2, 3):
        return None
    if coordinates == "half_pixel" and len(shape) == 2 and not all(sizes.surely_unequal(n, 1) for n in shape):
        coordinates = "pytorch_half_pixel"  # which takes a lone pixel from the edge, as Paddle does
    unscaled = coordinates == "align_corners"
    return _resize(out, x, shape, () if unscaled else scales, "linear", coordinates)


@rule(resize.cubic_interp)
def _cubic_interp(out: TensorType, x: Value, *, shape: Shape, scales: Any, align_corners: bool) -> Any:
    if len(shape) != 2 or not all(sizes.surely_unequal(n, 1) for n in shape):
        return None
    if align_corners:
        return _resize(out, x, shape, (), "cubic", "align_corners")
    return _resize(out, x, shape, scales, "cubic", "half_pixel")


@rule(sampling.sample_pixels)
def _sample_pixels(out: TensorType, x: Value, *places: Value, nearest: bool) -> Value | None:
    """`GridSample` wants the places back between -1 and 1. They are rounded first, as that may move a tie."""
    if x.ndim != 4 or places[0].ndim != 3 or x.dtype is not float32:
        return None
    columns = [reshape(to(place, x.dtype), shape=(*place.shape, 1)) for place in places[::-1]]
    grid = concat(*columns, axis=3)
    lengths = concat(*(reshape(constant(value=n, dtype=x.dtype), shape=(1,)) for n in x.shape[:1:-1]), axis=0)
    grid = (round_(grid) if nearest else grid) * (2 / lengths) + (1 / lengths - 1)
    return emit("GridSample", out, x, grid, **({"mode": "nearest"} if nearest else {}))
