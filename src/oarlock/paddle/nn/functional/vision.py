"""Moving pixels about: sampling grids, shuffles between channels and space, and patches."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from oarlock.graph import dtypes, sizes
from oarlock.ops import elementwise, movement, sampling, windows
from oarlock.paddle._core.arguments import Ints, ShapeLike, choice, integers, shape_of
from oarlock.paddle._core.call import Scalar, call, converted, reshaped, widened
from oarlock.paddle._core.publish import public
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.functional import _arguments as arguments
from oarlock.paddle.nn.functional._arguments import Sizes
from oarlock.paddle.tensor._subscripts import narrowed
from oarlock.paddle.tensor.creation import positions

__all__ = [
    "affine_grid", "channel_shuffle", "fold", "grid_sample", "pixel_shuffle", "pixel_unshuffle",
    "temporal_shift", "unfold",
]  # fmt: skip


def _in_pixels(grid: Tensor, size: Any, padding_mode: str, align_corners: bool) -> Tensor:
    """From -1 and 1 at the ends of an axis to pixel coordinates."""
    first, span = (0, size - 1) if align_corners else (-0.5, size)
    if padding_mode == "reflection":
        grid = ((grid - 1) % 4 - 2).abs() - 1
    # The maximum changes no result, but parts the product from the sum. `linear_interp` says why.
    places: Tensor = ((grid + 1) * span / 2).maximum(-2) + first
    if padding_mode == "zeros":
        return places
    places = call(elementwise.where, places >= size - 1, Scalar(size - 1, grid.dtype), places)
    return call(elementwise.where, places <= 0, Scalar(0, grid.dtype), places)


@public
def grid_sample(
    x: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = True,
    name: str | None = None,
) -> Tensor:
    """Reads images or volumes at the points of `grid`.

    `x` is `[N, C, H, W]`, `grid` is `[N, H_out, W_out, 2]`, and the result is `[N, C, H_out, W_out]`. A point
    is (x, y), so the column comes first. Volumes have one more axis, and points (x, y, z).

    -1 and 1 are the outermost pixels' centres with `align_corners`, which is on by default, and otherwise
    their outer edges. Outside the image, `padding_mode` gives "zeros", the nearest pixel ("border"), or a
    mirror image ("reflection"). `mode` is "bilinear" or "nearest".

    >>> image = paddle.to_tensor([[[[0.0, 1.0], [2.0, 3.0]]]])
    >>> top_right_and_centre = paddle.to_tensor([[[[1.0, -1.0], [0.0, 0.0]]]])
    >>> F.grid_sample(image, top_right_and_centre).tolist()
    [[[[1.0, 1.5]]]]
    """
    choice("grid_sample", "mode", mode, ("bilinear", "nearest"))
    choice("grid_sample", "padding_mode", padding_mode, ("zeros", "border", "reflection"))
    batch, _, *image = shape_of("grid_sample", x, 4, 5)
    if not sizes.shapes_agree(shape_of("grid_sample", grid, x.ndim)[:: x.ndim - 1], (batch, len(image))):
        raise ValueError(f"grid_sample: a {grid._type} grid does not hold points for a {x._type} image")
    grid = widened(grid)
    places = (_in_pixels(grid[..., ~n], size, padding_mode, align_corners) for n, size in enumerate(image))
    return call(sampling.sample_pixels, x, *places, nearest=mode == "nearest")


@public
def affine_grid(
    theta: Tensor, out_shape: ShapeLike, align_corners: bool = True, name: str | None = None
) -> Tensor:
    """The grid with which `grid_sample` makes images of `out_shape` under these affine maps."""
    image = integers("affine_grid", "out_shape", out_shape)[2:]
    batch, *matrix = shape_of("affine_grid", theta, 3)
    if len(image) not in (2, 3) or not sizes.shapes_agree(matrix, (len(image), len(image) + 1)):
        raise ValueError(f"affine_grid: a {theta._type} theta does not map images of shape {out_shape}")
    wide = dtypes.accumulator(theta.dtype)
    maps = reshaped(converted(theta, wide), batch, *[1] * len(image), *matrix)
    grid = maps[..., -1]
    for column, size in enumerate(image[::-1]):
        offsets = converted(positions(size, *[1] * (column + 1)) * 2 - (size - 1), wide)
        grid = grid + maps[..., column] * (offsets / (sizes.maximum(size - 1, 1) if align_corners else size))
    return converted(grid, theta.dtype)


def _images(name: str, x: Tensor, data_format: str) -> tuple[Tensor, bool]:
    last = arguments.is_channels_last(name, data_format, 2)
    return arguments.as_image(name, x, 2, last), last


def _parts(name: str, what: str, size: Any, count: int) -> Any:
    if not sizes.maybe_equal(size % count, 0):
        raise ValueError(f"{name}: {size} {what} do not divide by {count}")
    return size // count


def _regrouped(x: Tensor, split: Ints, order: Ints, merged: Ints) -> Tensor:
    return reshaped(call(movement.transpose, reshaped(x, *split), perm=order), *merged)


@public
def pixel_shuffle(
    x: Tensor, upscale_factor: int, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """Trades channels for pixels: `[N, C * r * r, H, W]` becomes `[N, C, H * r, W * r]`.

    With `r` for `upscale_factor`:

        y[n, c, h * r + i, w * r + j] = x[n, (c * r + i) * r + j, h, w]
    """
    (n,) = arguments.positive("pixel_shuffle", "upscale_factor", upscale_factor, 1)
    x, last = _images("pixel_shuffle", x, data_format)
    batch, channels, height, width = x._shape
    planes = batch, _parts("pixel_shuffle", "channels", channels, n * n)
    y = _regrouped(x, (*planes, n, n, height, width), (0, 1, 4, 2, 5, 3), (*planes, height * n, width * n))
    return arguments.from_image(y, 2, last)


@public
def pixel_unshuffle(
    x: Tensor, downscale_factor: int, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """The inverse of `pixel_shuffle`."""
    (n,) = arguments.positive("pixel_unshuffle", "downscale_factor", downscale_factor, 1)
    x, last = _images("pixel_unshuffle", x, data_format)
    batch, channels, *image = x._shape
    height, width = (_parts("pixel_unshuffle", "pixels", size, n) for size in image)
    split = batch, channels, height, n, width, n
    y = _regrouped(x, split, (0, 1, 3, 5, 2, 4), (batch, channels * n * n, height, width))
    return arguments.from_image(y, 2, last)


@public
def channel_shuffle(x: Tensor, groups: int, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """Interleaves that many groups of channels."""
    (groups,) = arguments.positive("channel_shuffle", "groups", groups, 1)
    x, last = _images("channel_shuffle", x, data_format)
    batch, channels, *image = x._shape
    split = batch, groups, _parts("channel_shuffle", "channels", channels, groups), *image
    return arguments.from_image(_regrouped(x, split, (0, 2, 1, 3, 4), x._shape), 2, last)


@public
def temporal_shift(
    x: Tensor, seg_num: int, shift_ratio: float = 0.25, name: str | None = None, data_format: str = "NCHW"
) -> Tensor:
    """In each clip, a share of the channels comes from the last frame, and one from the next."""
    (frames,) = arguments.positive("temporal_shift", "seg_num", seg_num, 1)
    if not 0 <= shift_ratio <= 0.5:
        raise ValueError(f"temporal_shift: shift_ratio must be from 0 to 0.5, not {shift_ratio}")
    x, last = _images("temporal_shift", x, data_format)
    clips = reshaped(x, _parts("temporal_shift", "frames", x._shape[0], frames), frames, *x._shape[1:])
    clips = call(movement.pad, clips, Scalar(0, x.dtype), paddings=((0, 0), (1, 1), *[(0, 0)] * 3))
    channels = int(x._shape[1])
    edges = [0, *(int(np.float32(shift_ratio) * np.float32(n * channels)) for n in (1, 2)), channels]
    parts = (
        narrowed(narrowed(clips, 1, frame, frames), 2, first, end - first)
        for frame, first, end in zip((0, 2, 1), edges, edges[1:])
    )
    return arguments.from_image(reshaped(call(movement.concat, *parts, axis=2), *x._shape), 2, last)


def _patch_window(
    name: str, kernel_sizes: Sizes, strides: Sizes, paddings: Sizes, dilations: Sizes
) -> tuple[windows.Window, ...]:
    sides = integers(name, "paddings", paddings)
    if len(sides) not in (1, 2, 4) or min(sides) < 0:
        raise ValueError(f"{name}: paddings must be 1, 2 or 4 sizes, not {paddings!r}")
    top, left, bottom, right = sides * (4 // len(sides))
    return windows.slide(
        arguments.positive(name, "kernel_sizes", kernel_sizes, 2),
        arguments.positive(name, "strides", strides, 2),
        arguments.positive(name, "dilations", dilations, 2),
        ((top, bottom), (left, right)),
    )


@public
def unfold(
    x: Tensor,
    kernel_sizes: Sizes,
    strides: Sizes = 1,
    paddings: Sizes = 0,
    dilations: Sizes = 1,
    name: str | None = None,
) -> Tensor:
    """The patches of images as columns: `[N, C * cells, patches]`.

    Four `paddings` are top, left, bottom, right.
    """
    shape_of("unfold", x, 4)
    window = _patch_window("unfold", kernel_sizes, strides, paddings, dilations)
    patches = call(windows.windows, x, window=window, fill=0)
    batch, channels, rows, columns, height, width = patches._shape
    merged = batch, channels * height * width, rows * columns
    return _regrouped(patches, patches._shape, (0, 1, 4, 5, 2, 3), merged)


@public
def fold(
    x: Tensor,
    output_sizes: Sizes,
    kernel_sizes: Sizes,
    strides: Sizes = 1,
    paddings: Sizes = 0,
    dilations: Sizes = 1,
    name: str | None = None,
) -> Tensor:
    """The adjoint of `unfold`: adds the patches onto images of `output_sizes`."""
    batch, cells, count = shape_of("fold", x, 3)
    window = _patch_window("fold", kernel_sizes, strides, paddings, dilations)
    image = arguments.positive("fold", "output_sizes", output_sizes, 2)
    kernel = [axis.size for axis in window]
    grid: list[Any] = [axis.count(n) for axis, n in zip(window, image)]
    if not sizes.maybe_equal(count, sizes.product(sizes.maximum(n, 0) for n in grid)):
        raise ValueError(f"fold: images of size {list(image)} have {grid} patches, but x has {count}")
    planes = batch, _parts("fold", "rows", cells, math.prod(kernel))
    patches = call(movement.transpose, reshaped(x, *planes, *kernel, *grid), perm=(0, 1, 4, 5, 2, 3))
    return call(windows.overlap_add, patches, window=window, shape=(*planes, *image))
