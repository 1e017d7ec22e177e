"""Convolution and pooling in three dimensions, as those in two."""

from __future__ import annotations

import functools
from typing import Any

from oarlock.paddle._arguments import shape_of
from oarlock.paddle._models.operators.layers import padding_of, pool2d
from oarlock.paddle._models.spellings import Legacy, i32, i32s, is_channels_last, spelled
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn import functional as F
from oarlock.paddle.nn.functional import _arguments as arguments


def _layout(data_format: str) -> str:
    return "NDHWC" if is_channels_last(data_format) else "NCDHW"


def _sides(
    name: str, x: Tensor, kernel: Any, strides: i32s, paddings: i32s, algorithm: str
) -> arguments.Pairs:
    pairs = arguments.window_padding(name, paddings if algorithm == "EXPLICIT" else algorithm, 3, False)
    return pairs or arguments.same_padding(x._shape[2:], kernel, tuple(strides))


def _channels_first(name: str, x: Tensor, data_format: str) -> Tensor:
    shape_of(name, x, 5)
    return arguments.channels_to_front(x) if is_channels_last(data_format) else x


@spelled("conv3d(Input, Filter) -> Output")
def conv3d(
    x: Tensor, weight: Tensor, *, strides: i32s = (1, 1, 1), paddings: i32s = (0, 0, 0),
    padding_algorithm: str = "EXPLICIT", groups: i32 = 1, dilations: i32s = (1, 1, 1),
    data_format: str = "NCDHW",
) -> Any:  # fmt: skip
    padding = padding_of(paddings, padding_algorithm)
    return F.conv3d(x, weight, None, strides, padding, dilations, groups, _layout(data_format))


@spelled("conv3d_transpose(Input, Filter) -> Output")
def conv3d_transpose(
    x: Tensor, weight: Tensor, *, strides: i32s = (1, 1, 1), paddings: i32s = (0, 0, 0),
    output_padding: i32s = (), output_size: i32s = (), padding_algorithm: str = "EXPLICIT", groups: i32 = 1,
    dilations: i32s = (1, 1, 1), data_format: str = "NCDHW",
) -> Any:  # fmt: skip
    padding, extra = padding_of(paddings, padding_algorithm), 0 if output_size else output_padding or 0
    return F.conv3d_transpose(
        x, weight, None, strides, padding, extra, groups, dilations, output_size or None, _layout(data_format)
    )


@spelled("pool3d(X, kernel_size=ksize)", named=False)
def pool3d(
    x: Tensor, *, kernel_size: Legacy, strides: Legacy = (1, 1, 1), paddings: Legacy = (0, 0, 0),
    ceil_mode: Legacy = False, exclusive: Legacy = True, data_format: Legacy = "NCDHW", pooling_type: Legacy,
    global_pooling: Legacy = False, adaptive: Legacy = False, padding_algorithm: Legacy = "EXPLICIT",
) -> Any:  # fmt: skip
    """Pools each plane, and then across the planes."""
    x = _channels_first("pool3d", x, data_format)
    deep, *flat = _sides("pool3d", x, kernel_size, strides, paddings, padding_algorithm)
    kernel, adaptive = ((1, 1, 1), True) if global_pooling else (kernel_size, adaptive)
    pool = functools.partial(
        pool2d, ceil_mode=ceil_mode, exclusive=exclusive, pooling_type=pooling_type, adaptive=adaptive
    )
    planes = pool(x.flatten(1, 2), kernel[1:], strides=strides[1:], paddings=[*flat[0], *flat[1]])
    columns = planes.reshape([*x._shape[:3], -1])
    across = columns._shape[3] if adaptive else 1
    y = pool(columns, [kernel[0], across], strides=[strides[0], 1], paddings=[*deep, 0, 0])
    y = y.reshape([*y._shape[:3], *planes._shape[2:]])
    return arguments.channels_to_back(y) if is_channels_last(data_format) else y
