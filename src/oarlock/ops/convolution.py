"""Convolution and its two adjoints. Images are `[N, C, H, W]`; a device chooses the layout in memory.

Each of the three is bilinear, and its gradients are the other two.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, TypedDict, Unpack

from oarlock.graph import Gradients, Shape, Value, sizes
from oarlock.graph.dtypes import FLOATS
from oarlock.ops.define import common_dtype, composite, require, require_shape
from oarlock.ops.elementwise import to, widened
from oarlock.ops.linear import dot
from oarlock.ops.movement import reshape, transpose
from oarlock.ops.reduction import sum_
from oarlock.ops.windows import Paddings, Window, counts, overlap_add, slide, windows


class Sliding(TypedDict):
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    paddings: Paddings  # before and after, for each axis


def geometry(image: Shape, filters: Shape, groups: int, **sliding: Any) -> tuple[tuple[Window, ...], Shape]:
    """The window, and the shape of the convolved image."""
    require(len(image) == len(filters) == 4, "the image and the filters need four axes")
    require(
        groups > 0 and filters[0] % groups == 0, f"{filters[0]} filters do not divide into {groups} groups"
    )
    matched = sizes.maybe_equal(image[1], filters[1] * groups)
    require(matched, f"the filters take {filters[1] * groups} channels, but the image has {image[1]}")
    window = slide(filters[2:], **sliding)
    return window, (image[0], filters[0], *counts(image, window))


def _columns(x: Value, window: tuple[Window, ...], groups: int) -> Value:
    """`[N, groups, cells that a filter sees, output pixels]`."""
    patches = transpose(windows(x, window=window, fill=0), perm=(0, 1, 4, 5, 2, 3))
    batch, channels, height, width, *pixels = patches.shape
    return reshape(patches, shape=(batch, groups, channels // groups * height * width, sizes.product(pixels)))


def _grouped_filters(weight: Value, groups: int) -> Value:
    return reshape(weight, shape=(groups, weight.shape[0] // groups, sizes.product(weight.shape[1:])))


def _grouped_pixels(y: Value, groups: int) -> Value:
    return reshape(y, shape=(y.shape[0], groups, y.shape[1] // groups, sizes.product(y.shape[2:])))


@composite(FLOATS)
def conv2d(x: Value, weight: Value, *, groups: int, **sliding: Unpack[Sliding]) -> Value:
    """The cross-correlation of `[batch, channels, height, width]` with `[out, channels / groups, h, w]`."""
    window, shape = geometry(x.shape, weight.shape, groups, **sliding)
    return reshape(dot(_grouped_filters(weight, groups), _columns(x, window, groups)), shape=shape)


@composite(FLOATS)
def conv2d_transpose(
    x: Value, weight: Value, *, shape: Shape, groups: int, **sliding: Unpack[Sliding]
) -> Value:
    """The adjoint of convolving an image of that `shape`."""
    window, convolved = geometry(shape, weight.shape, groups, **sliding)
    require_shape("x", x, convolved)
    dtype = common_dtype(x, weight)
    columns = dot(_grouped_filters(widened(weight), groups), _grouped_pixels(widened(x), groups), True)
    patches = reshape(columns, shape=(*shape[:2], *weight.shape[2:], *x.shape[2:]))
    return to(overlap_add(transpose(patches, perm=(0, 1, 4, 5, 2, 3)), window=window, shape=shape), dtype)


@composite(FLOATS)
def conv2d_filter(
    x: Value, y: Value, *, filters: tuple[int, ...], groups: int, **sliding: Unpack[Sliding]
) -> Value:
    """The gradient of filters of that shape, from the image `x` and the gradient `y` of its convolution."""
    window, convolved = geometry(x.shape, filters, groups, **sliding)
    require_shape("y", y, convolved)
    dtype = common_dtype(x, y)
    per_image = dot(_grouped_pixels(widened(y), groups), _columns(widened(x), window, groups), False, True)
    return to(reshape(sum_(per_image, axis=(0,), keepdim=False), shape=filters), dtype)


@conv2d.gradient
def _conv_grad(g: Value, out: Value, x: Value, weight: Value, **attrs: Hashable) -> Gradients:
    return conv2d_transpose(g, weight, shape=x.shape, **attrs), conv2d_filter(
        x, g, filters=weight.shape, **attrs
    )


@conv2d_transpose.gradient
def _transpose_grad(
    g: Value, out: Value, x: Value, weight: Value, *, shape: Shape, **attrs: Hashable
) -> Gradients:
    return conv2d(g, weight, **attrs), conv2d_filter(g, x, filters=weight.shape, **attrs)


@conv2d_filter.gradient
def _filter_grad(g: Value, out: Value, x: Value, y: Value, *, filters: Shape, **attrs: Hashable) -> Gradients:
    return conv2d_transpose(y, g, shape=x.shape, **attrs), conv2d(x, g, **attrs)
