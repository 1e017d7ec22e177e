"""Undoing max pooling."""

from __future__ import annotations

import math

from oarlock.graph import sizes
from oarlock.ops import indexing
from oarlock.paddle._core.arguments import Ints, integers, shape_of
from oarlock.paddle._core.call import Scalar, call, expanded, reshaped
from oarlock.paddle._core.checks import ids_below
from oarlock.paddle._core.publish import public
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.functional import _arguments as arguments
from oarlock.paddle.nn.functional._arguments import Sizes
from oarlock.paddle.nn.functional.pooling import Pooling
from oarlock.runtime.tensor.placement import follows_inputs

__all__ = ["max_unpool1d", "max_unpool2d", "max_unpool3d"]


def _output_size(window: Pooling, pooled: Ints, output_size: Sizes | None) -> Ints:
    name, rank = window.name, window.rank
    if window.paddings is None:
        raise ValueError(f"{name}: padding must be given in numbers")
    axes = zip(pooled, window.kernel, window.strides, window.paddings)
    usual = tuple((count - 1) * stride + k - sum(pair) for count, k, stride, pair in axes)
    if output_size is None:
        return usual
    given = integers(name, "output_size", output_size)
    given = given[2:] if len(given) == rank + 2 else given
    size = (1,) * (2 - rank) + arguments.positive(name, "output_size", given, rank)
    for n, expected, stride in zip(size, usual, window.strides):
        if not sizes.all_at_least([n - expected, expected - n], 1 - stride):
            raise ValueError(
                f"{name}: output_size {list(given)} is a stride or more from {list(usual[-rank:])}"
            )
    return size


@follows_inputs
def unpooled(window: Pooling, x: Tensor, indices: Tensor, output_size: Sizes | None) -> Tensor:
    name, rank, last = window.name, window.rank, window.channels_last
    if not sizes.shapes_agree(shape_of(name, x), shape_of(name, indices)):
        raise ValueError(f"{name}: indices of shape {indices.shape} do not fit x of shape {x.shape}")
    x, indices = (arguments.as_image(name, y, rank, last) for y in (x, indices))
    planes, pooled = x._shape[:2], x._shape[2:]
    size = _output_size(window, pooled, output_size)
    count, area = math.prod(pooled), math.prod(size)
    indices = ids_below(name, "indices", indices, area)
    y = call(
        indexing.put_along_axis, expanded(Scalar(0, x.dtype), (*planes, area)),
        reshaped(indices, *planes, count), reshaped(x, *planes, count), axis=2, accumulate=False,
    )  # fmt: skip
    return arguments.from_image(reshaped(y, *planes, *size), rank, last)


@public
def max_unpool1d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    data_format: str = "NCL",
    output_size: Sizes | None = None,
    name: str | None = None,
) -> Tensor:
    """Zeros, with the maxima that `max_pool1d` gave put back at the `indices` that it gave."""
    window = Pooling("max_unpool1d", 1, kernel_size, stride, padding, False, data_format)
    return unpooled(window, x, indices, output_size)


@public
def max_unpool2d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    data_format: str = "NCHW",
    output_size: Sizes | None = None,
    name: str | None = None,
) -> Tensor:
    """Zeros, with the maxima that `max_pool2d` gave put back at the `indices` that it gave."""
    window = Pooling("max_unpool2d", 2, kernel_size, stride, padding, False, data_format)
    return unpooled(window, x, indices, output_size)


@public
def max_unpool3d(
    x: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    data_format: str = "NCDHW",
    output_size: Sizes | None = None,
    name: str | None = None,
) -> Tensor:
    """Zeros, with the maxima that `max_pool3d` gave put back at the `indices` that it gave."""
    window = Pooling("max_unpool3d", 3, kernel_size, stride, padding, False, data_format)
    return unpooled(window, x, indices, output_size)
