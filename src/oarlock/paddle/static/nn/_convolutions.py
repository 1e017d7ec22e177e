"""Convolutions as functions that make their own filters."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from oarlock.paddle._core.arguments import Name, shape_of
from oarlock.paddle._opset.operators import sequences
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn import functional as F
from oarlock.paddle.nn.functional._arguments import Sizes, is_channels_last, per_axis
from oarlock.paddle.nn.initializer import Normal
from oarlock.paddle.static._parameters import Maker, activated, channels_of


def _filters(make: Maker, channels: int, count: int, kernel: Any, groups: int, attr: Any) -> Any:
    spread = Normal(0.0, math.sqrt(2 / (channels * math.prod(kernel))))
    return make.weight([count, channels // groups, *kernel], attr, spread)


def _convolutions(rank: int, usual_format: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    def plain(
        input: Tensor, num_filters: int, filter_size: Sizes, stride: Sizes = 1, padding: Any = 0,
        dilation: Sizes = 1, groups: int | None = None, param_attr: Any = None, bias_attr: Any = None,
        use_cudnn: bool = True, act: Name = None, name: Name = None, data_format: str = usual_format,
    ) -> Any:  # fmt: skip
        """The convolution of the same name in `nn.functional`."""
        title, groups = plain.__name__, groups or 1
        make, kernel = Maker(title, name, input.dtype), per_axis(title, "filter_size", filter_size, rank)
        weight = _filters(
            make, channels_of(title, input, data_format), num_filters, kernel, groups, param_attr
        )
        bias = make.bias([num_filters], bias_attr)
        return activated(
            getattr(F, title)(input, weight, bias, stride, padding, dilation, groups, data_format), act
        )

    def transposed(
        input: Tensor, num_filters: int, output_size: Sizes | None = None, filter_size: Sizes | None = None,
        padding: Any = 0, stride: Sizes = 1, dilation: Sizes = 1, groups: int | None = None,
        param_attr: Any = None, bias_attr: Any = None, use_cudnn: bool = True, act: Name = None,
        name: Name = None, data_format: str = usual_format,
    ) -> Any:  # fmt: skip
        """A transposed convolution. Without `filter_size`, filters are as large as `output_size` needs."""
        title, groups = transposed.__name__, groups or 1
        if filter_size is None:
            if output_size is None:
                raise ValueError(f"{title}: give filter_size or output_size")
            image = input._shape[1:-1] if is_channels_last(title, data_format) else input._shape[2:]
            settings = (
                per_axis(title, "each size", x, rank) for x in (output_size, stride, padding, dilation)
            )
            filter_size = [
                (out - (n - 1) * step + 2 * side - 1) // gap + 1
                for n, out, step, side, gap in zip(image, *settings)
            ]
        make, kernel = Maker(title, name, input.dtype), per_axis(title, "filter_size", filter_size, rank)
        weight = make.weight(
            [channels_of(title, input, data_format), num_filters // groups, *kernel], param_attr
        )
        y = getattr(F, title)(
            input, weight, make.bias([num_filters], bias_attr), stride, padding, dilation=dilation,
            groups=groups, output_size=output_size, data_format=data_format,
        )  # fmt: skip
        return activated(y, act)

    plain.__name__ = plain.__qualname__ = f"conv{rank}d"
    transposed.__name__ = transposed.__qualname__ = f"conv{rank}d_transpose"
    return plain, transposed


conv2d, conv2d_transpose = _convolutions(2, "NCHW")
conv3d, conv3d_transpose = _convolutions(3, "NCDHW")


def deform_conv2d(
    x: Tensor, offset: Tensor, mask: Tensor | None, num_filters: int, filter_size: Sizes, stride: Sizes = 1,
    padding: Sizes = 0, dilation: Sizes = 1, groups: int | None = 1, deformable_groups: int = 1,
    im2col_step: int = 1, weight_attr: Any = None, bias_attr: Any = None, name: Name = None,
) -> Any:  # fmt: skip
    """`vision.ops.DeformConv2D`."""
    make = Maker("deformable_conv", name, x.dtype)
    kernel = per_axis("deform_conv2d", "filter_size", filter_size, 2)
    weight = _filters(make, shape_of("deform_conv2d", x, 4)[1], num_filters, kernel, groups or 1, weight_attr)
    bias, sliding = make.bias([num_filters], bias_attr), (stride, padding, dilation)
    from oarlock.paddle.vision.ops import deform_conv2d as convolve

    return convolve(x, offset, weight, bias, *sliding, deformable_groups, groups or 1, mask)


def row_conv(input: Tensor, future_context_size: int, param_attr: Any = None, act: Name = None) -> Any:
    """For `[batch, time, features]`: each feature's weighted sum over this step and so many later ones."""
    width = shape_of("row_conv", input, 3)[2]
    weight = Maker("row_conv", None, input.dtype).weight([future_context_size + 1, width], param_attr)
    return activated(sequences.row_conv(input, weight), act)
