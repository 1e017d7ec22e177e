"""The transforms on `[C, H, W]` tensors and batches of them. `functional` has checked the arguments."""

from __future__ import annotations

from typing import Any

import numpy as np

from oarlock.paddle._core.dtypes import iinfo
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn import functional as F
from oarlock.paddle.tensor._pieces import concat
from oarlock.paddle.tensor.creation import ones_like, to_tensor
from oarlock.paddle.tensor.math import minimum
from oarlock.paddle.tensor.search import where
from oarlock.paddle.vision.transforms import _geometry
from oarlock.paddle.vision.transforms._geometry import Pair, Points
from oarlock.runtime.tensor.placement import follows_inputs

RESIZING = ("nearest", "bilinear", "bicubic", "area")
WARPING = ("nearest", "bilinear")
_LUMA = (0.2989, 0.587, 0.114)
_FAR_OUTSIDE = 4.0  # on a grid where the image reaches from -1 to 1


def as_floats(x: Any) -> Any:
    return x if x.is_floating_point() else x.astype("float32")


def _batched(x: Any) -> Any:
    return x.reshape([-1, *[1, *x.shape][-3:]])


def unbatched(y: Any, x: Any) -> Any:
    """With the leading axes and the dtype of `x`."""
    clipped = y.clip(iinfo(x.dtype).min, iinfo(x.dtype).max) if x.is_integer() else y
    return clipped.reshape([*x.shape[:-2], *y.shape[-2:]]).astype(x.dtype)


@follows_inputs
def per_channel(x: Tensor, numbers: Any, shape: tuple[int, ...] = (-1, 1, 1)) -> Any:
    return to_tensor(numbers, x.dtype).reshape(shape)


def size_of(x: Tensor) -> tuple[int, int]:
    return x.shape[-2], x.shape[-1]


def resize(x: Tensor, height: int, width: int, interpolation: str) -> Any:
    return unbatched(F.interpolate(as_floats(_batched(x)), (height, width), mode=interpolation), x)


def pad(x: Tensor, sides: tuple[int, int, int, int], fill: Any, mode: str) -> Any:
    left, top, right, bottom = sides
    if mode == "symmetric":
        rows, columns = (
            np.pad(np.arange(size), pair, "symmetric")
            for size, pair in zip(size_of(x), [(top, bottom), (left, right)])
        )
        return x[..., rows, :][..., columns]
    pairs = [0, 0] * (x.ndim - 2) + [top, bottom, left, right]
    if mode == "constant" and np.ndim(fill):
        return concat(
            [F.pad(plane, pairs, value=value) for plane, value in zip(x.chunk(len(fill), -3), fill)], -3
        )
    return F.pad(x, pairs, "replicate" if mode == "edge" else mode, fill)


def crop(x: Tensor, top: int, left: int, height: int, width: int) -> Any:
    return x[..., top : top + height, left : left + width]


def flip(x: Tensor, horizontal: bool) -> Any:
    return x.flip(-1 if horizontal else -2)


def erase(x: Tensor, rows: slice, columns: slice, value: Any, inplace: bool) -> Any:
    result = x if inplace else x.clone()
    result[..., rows, columns] = value
    return result


def _channels(name: str, x: Tensor) -> int:
    if x.ndim < 3 or x.shape[-3] not in (1, 3):
        raise ValueError(f"{name}: needs 1 or 3 channels before the rows, but got shape {list(x.shape)}")
    return int(x.shape[-3])


def _luma(name: str, x: Tensor) -> Any:
    y = as_floats(x)
    return y if _channels(name, x) == 1 else (y * per_channel(y, _LUMA)).sum(-3, keepdim=True)


def _blended(x: Tensor, other: Any, factor: float) -> Any:
    """Floats lie between 0 and 1, and integers between 0 and 255."""
    mixed = other + (as_floats(x) - other) * factor
    return mixed.clip(0, 1 if x.is_floating_point() else 255).astype(x.dtype)


def brightness(x: Tensor, factor: float) -> Any:
    return _blended(x, 0, factor)


def contrast(x: Tensor, factor: float) -> Any:
    return _blended(x, _luma("adjust_contrast", x).mean([-3, -2, -1], keepdim=True), factor)


def saturation(x: Tensor, factor: float) -> Any:
    return x if _channels("adjust_saturation", x) == 1 else _blended(x, _luma("adjust_saturation", x), factor)


def hue(x: Tensor, turn: float) -> Any:
    """Moves each colour round the hexagon of those with its greatest and least channels."""
    if _channels("adjust_hue", x) == 1:
        return x
    y = as_floats(x)
    (red, green, blue), greatest = y.chunk(3, -3), y.max(-3, keepdim=True)
    chroma = greatest - y.min(-3, keepdim=True)
    others = where(green == greatest, blue - red + 2 * chroma, red - green + 4 * chroma)
    sixths = where(red == greatest, green - blue, others) / where(chroma > 0, chroma, 1)
    place = (sixths + 6 * turn + per_channel(y, (5, 3, 1))) % 6
    return (greatest - chroma * minimum(place, 4 - place).clip(0, 1)).astype(x.dtype)


def grayscale(x: Tensor, channels: int) -> Any:
    return concat([_luma("to_grayscale", x).astype(x.dtype)] * channels, -3)


@follows_inputs
def warped(x: Tensor, to_source: Any, size: tuple[int, int], interpolation: str, fill: Any) -> Any:
    """Each pixel of the result is read at the point that its centre is mapped to, by an array or a tensor."""
    images, (height, width) = as_floats(_batched(x)), size_of(x)
    rows, columns = np.indices(size) + 0.5
    centres, halves = np.stack([columns, rows, np.ones(size)], -1), (width / 2, height / 2)
    if isinstance(to_source, Tensor):
        points = (to_tensor(centres[..., None, :], to_source.dtype) * to_source).sum(-1)
        grid = (points[..., :2] / points[..., 2:] / per_channel(points, halves, (2,)) - 1).astype(
            images.dtype
        )
        grid = where(grid.abs() < _FAR_OUTSIDE, grid, _FAR_OUTSIDE)  # as a point on the horizon is
    else:
        points = centres @ to_source.T
        grid = to_tensor(points[..., :2] / points[..., 2:] / halves - 1, images.dtype)
    if fill is not None:  # a plane of ones shows how much of each pixel came from the image
        images = concat([images, ones_like(images[:, :1])], 1)
    y = F.grid_sample(images, grid.expand([images.shape[0], *size, 2]), interpolation, align_corners=False)
    if fill is not None:
        y = y[:, :-1] * y[:, -1:] + (1 - y[:, -1:]) * per_channel(y, fill)
    return unbatched(y, x)


def affine(
    x: Tensor, angle: float, translate: Pair, scale: float, shear: Pair, center: Pair | None, *how: Any
) -> Any:
    height, width = size_of(x)
    to_source = _geometry.undo_affine(center or (width / 2, height / 2), angle, translate, scale, shear)
    return warped(x, to_source, (height, width), *how)


def rotate(x: Tensor, angle: float, expand: bool, center: Pair | None, *how: Any) -> Any:
    height, width = size_of(x)
    to_source = _geometry.about(center or (width / 2, height / 2), _geometry.clockwise(angle))
    centred = _geometry.shift(-width / 2, -height / 2) @ to_source
    across, down = _geometry.bounds(centred, width, height) if expand else (width, height)
    return warped(
        x, to_source @ _geometry.shift((width - across) / 2, (height - down) / 2), (down, across), *how
    )


def perspective(x: Tensor, starts: Points, ends: Points, *how: Any) -> Any:
    return warped(x, _geometry.homography(ends, starts), size_of(x), *how)
