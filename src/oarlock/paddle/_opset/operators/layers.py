"""Convolution, pooling and resizing."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from oarlock import paddle
from oarlock.graph import dtypes, sizes
from oarlock.paddle._core.arguments import integers
from oarlock.paddle._opset.schema import (
    Legacy,
    f32,
    f64s,
    i32,
    i32s,
    i64s,
    intarray,
    is_channels_last,
    layout_of,
    legacy_only,
    operator,
)
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn import functional as F
from oarlock.paddle.nn.functional import _arguments as arguments
from oarlock.paddle.nn.functional._resize import resized


def padding_of(paddings: i32s, algorithm: str) -> Any:
    return paddings if algorithm == "EXPLICIT" else algorithm


def size_if_given(size: Any) -> Any:
    """Files say that there is none with zeros, -1 or an empty list."""
    given = () if size is None else integers("an operator", "its size", size)
    return given if given and not any(sizes.surely_less(n, 1) for n in given) else None


def bins_of(x: Tensor, kernel: Any, whole: bool, adaptive: bool) -> Any:
    """Global pooling makes the kernel as large as the image, and adaptive pooling takes that for its bins."""
    return kernel if not whole else x._shape[2:] if adaptive else 1


@operator("depthwise_conv2d")
def conv2d(
    x: Tensor, weight: Tensor, *, strides: i32s = (1, 1), paddings: i32s = (0, 0),
    padding_algorithm: str = "EXPLICIT", dilations: i32s = (1, 1), groups: i32 = 1, data_format: str = "NCHW",
) -> Any:  # fmt: skip
    padding = padding_of(paddings, padding_algorithm)
    return F.conv2d(x, weight, None, strides, padding, dilations, groups, layout_of(data_format))


@operator("depthwise_conv2d_transpose")
def conv2d_transpose(
    x: Tensor, weight: Tensor, output_size: Any, *, strides: i32s = (1, 1), paddings: i32s = (0, 0),
    output_padding: i32s = (), padding_algorithm: str = "EXPLICIT", groups: i32 = 1, dilations: i32s = (1, 1),
    data_format: str = "NCHW",
) -> Any:  # fmt: skip
    size = size_if_given(output_size)
    padding, extra = padding_of(paddings, padding_algorithm), 0 if size else output_padding or 0
    return F.conv2d_transpose(
        x, weight, None, strides, padding, extra, dilations, groups, size, layout_of(data_format)
    )


@operator()
def pool2d(
    x: Tensor, kernel: Any, *, strides: i64s = (1, 1), paddings: i64s = (0, 0), ceil_mode: bool = False,
    exclusive: bool = True, data_format: str = "NCHW", pooling_type: str, global_pooling: bool = False,
    adaptive: bool = False, padding_algorithm: str = "EXPLICIT",
) -> Any:  # fmt: skip
    last = is_channels_last(data_format)
    image, size = arguments.as_image("pool2d", x, 2, last), integers("pool2d", "the kernel", kernel)
    padding = padding_of(paddings, padding_algorithm)
    if global_pooling or adaptive:
        pool: Any = F.adaptive_max_pool2d if pooling_type == "max" else F.adaptive_avg_pool2d
        y = pool(image, bins_of(image, size, global_pooling, adaptive))
    elif pooling_type == "max":
        y = F.max_pool2d(image, size, strides, padding, ceil_mode=ceil_mode)
    else:
        y = F.avg_pool2d(image, size, strides, padding, ceil_mode, exclusive)
    return arguments.from_image(y, 2, last)


@operator()
def max_pool2d_with_index(
    x: Tensor, *, kernel_size: i32s, strides: i32s = (1, 1), paddings: i32s = (0, 0),
    global_pooling: bool = False, adaptive: bool = False, ceil_mode: bool = False,
) -> Any:  # fmt: skip
    if global_pooling or adaptive:
        return F.adaptive_max_pool2d(x, bins_of(x, kernel_size, global_pooling, adaptive), True)
    return F.max_pool2d(x, kernel_size, strides, paddings, True, ceil_mode)


@operator()
def unpool(
    x: Tensor, indices: Tensor, size: Any, *, ksize: i32s, strides: i32s = (1, 1), padding: i32s = (0, 0),
    data_format: str = "NCHW",
) -> Any:  # fmt: skip
    return F.max_unpool2d(x, indices, ksize, strides, padding, data_format, size_if_given(size))


@operator()
def lp_pool2d(
    x: Tensor, *, kernel_size: intarray, strides: i64s = (1, 1), paddings: i64s = (0, 0),
    ceil_mode: bool = False, data_format: str = "NCHW", padding_algorithm: str = "EXPLICIT", norm_type: f32,
    global_pooling: bool = False, adaptive: bool = False,
) -> Any:  # fmt: skip
    if adaptive:
        raise NotImplementedError("lp_pool2d: Oarlock does not have adaptive windows")
    padding = padding_of(paddings, padding_algorithm)
    if global_pooling:
        kernel_size, padding = x._shape[1:3] if is_channels_last(data_format) else x._shape[2:], 0
    return F.lp_pool2d(x, norm_type, kernel_size, strides, padding, ceil_mode, layout_of(data_format))


@operator()
def fractional_max_pool2d(
    x: Tensor, *, output_size: i32s, kernel_size: i32s = (0, 0), random_u: f32 = 0.0
) -> Any:
    return F.fractional_max_pool2d(x, output_size, size_if_given(kernel_size), random_u, True)


@operator()
def bilinear(x: Tensor, y: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
    return F.bilinear(x, y, weight, bias)


_METHODS = ("nearest", "linear", "bilinear", "trilinear", "bicubic")


@operator(*(f"{method}_interp" for method in _METHODS), named=False)
def interpolate(
    x: Tensor, size: Any, parts: Any, factors: Any, *, data_format: str = "NCHW", out_d: i32 = -1,
    out_h: i32 = -1, out_w: i32 = -1, scale: f64s = (), interp_method: str = "bilinear",
    align_corners: bool = True, align_mode: i32 = 1, antialias: Legacy = False,
) -> Any:  # fmt: skip
    """`parts` overrules all else. A scale sets the step between pixels, and without `size` the size."""
    rank = x.ndim - 2
    factors = None if parts else _factors(scale if factors is None else factors.tolist(), rank)
    size = parts or size
    if size is None and factors is None:
        size = [out_d, out_h, out_w][-rank:]
    layout = "N" + "DHW"[-rank:] + "C" if is_channels_last(data_format) else None
    cornered = align_corners and interp_method == "nearest"
    y = resized(
        x, size, factors, interp_method, align_corners and not cornered, align_mode, layout, False, antialias
    )
    return _nearest_between_corners(x, y._shape) if cornered else y


operator("interp_antialias", named=False)(functools.partial(interpolate, antialias=True))


def _factors(given: Any, rank: int) -> list[float] | None:
    """Files say that there are none with zeros, -1 or an empty list."""
    listed = list(given) if isinstance(given, list | tuple) else [given]
    # A factor that was stored as float32 stands for the decimal that it prints as: 10 * 0.7 is 7.
    listed = [float(str(np.float32(n))) if float(np.float32(n)) == n else n for n in listed]
    return listed * (rank // len(listed)) if listed and min(listed) > 0 else None


def _nearest_between_corners(x: Tensor, shape: tuple[Any, ...]) -> Tensor:
    """The public function refuses this way of aligning, but the operator has it."""
    for axis, (size, count) in enumerate(zip(x._shape, shape)):
        if not sizes.surely_equal(size, count):
            spans = paddle.to_tensor([size - 1, count - 1], dtypes.float32)
            places = paddle.arange(count).astype(dtypes.float32) * (spans[0] / spans[1].clip(1))
            x = paddle.index_select(x, (places + 0.5).astype(dtypes.int64), axis)
    return x


@legacy_only
def max_pool2d_v2(
    x: Tensor, *, kernel_size: i32s, strides: i32s = (1, 1), paddings: i32s = (0, 0),
    data_format: str = "NCHW", global_pooling: bool = False, adaptive: bool = False,
) -> Any:  # fmt: skip
    return pool2d(
        x, kernel_size, strides=strides, paddings=paddings, data_format=data_format, pooling_type="max",
        global_pooling=global_pooling, adaptive=adaptive,
    )  # fmt: skip
