"""The transforms on PIL images. `functional` has checked the arguments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from oarlock.paddle.vision.transforms import _arrays, _geometry
from oarlock.paddle.vision.transforms._geometry import Pair, Points

RESIZING = ("nearest", "bilinear", "bicubic", "box", "lanczos", "hamming")
WARPING = ("nearest", "bilinear", "bicubic")


def _filter(interpolation: str) -> Image.Resampling:
    return Image.Resampling[interpolation.upper()]


def _like(image: Image.Image, pixels: Any) -> Image.Image:
    """An image of those pixels, with the mode and palette of another."""
    if image.mode == "1":
        return Image.fromarray(pixels)
    result = Image.frombytes(image.mode, pixels.shape[1::-1], pixels.tobytes())
    if palette := image.getpalette():
        result.putpalette(palette)
    return result


def _colour(image: Image.Image, fill: Any) -> Any:
    if isinstance(fill, Sequence):
        return fill if isinstance(fill, str) else tuple(fill)
    return fill if fill is None or len(image.getbands()) == 1 else (int(fill),) * 3


def size_of(image: Image.Image) -> tuple[int, int]:
    return image.height, image.width


def resize(image: Image.Image, height: int, width: int, interpolation: str) -> Image.Image:
    return image.resize((width, height), _filter(interpolation))


def pad(image: Image.Image, sides: tuple[int, int, int, int], fill: Any, mode: str) -> Image.Image:
    if mode == "constant":
        return ImageOps.expand(image, sides, tuple(fill) if isinstance(fill, list) else fill)
    return _like(image, _arrays.pad(np.asarray(image), sides, fill, mode))


def crop(image: Image.Image, top: int, left: int, height: int, width: int) -> Image.Image:
    return image.crop((left, top, left + width, top + height))


def flip(image: Image.Image, horizontal: bool) -> Image.Image:
    return ImageOps.mirror(image) if horizontal else ImageOps.flip(image)


def erase(image: Image.Image, rows: slice, columns: slice, value: Any, inplace: bool) -> Image.Image:
    result = _like(image, _arrays.erase(np.array(image), rows, columns, value, True))
    if not inplace:
        return result
    image.paste(result)
    return image


def brightness(image: Image.Image, factor: float) -> Image.Image:
    return ImageEnhance.Brightness(image).enhance(factor)


def contrast(image: Image.Image, factor: float) -> Image.Image:
    return ImageEnhance.Contrast(image).enhance(factor)


def saturation(image: Image.Image, factor: float) -> Image.Image:
    return ImageEnhance.Color(image).enhance(factor)


def hue(image: Image.Image, turn: float) -> Image.Image:
    if image.mode in ("1", "L", "I", "F"):
        return image
    hsv = image.convert("HSV")
    return _like(hsv, _arrays.with_hue_turned(np.array(hsv), turn)).convert(image.mode)


def grayscale(image: Image.Image, channels: int) -> Image.Image:
    return image.convert("L") if channels == 1 else image.convert("L").convert("RGB")


def _warped(
    image: Image.Image, kind: Image.Transform, terms: Any, interpolation: str, fill: Any
) -> Image.Image:
    fill = fill or None  # so that an image with alpha is left transparent
    return image.transform(
        image.size, kind, terms.tolist(), _filter(interpolation), fillcolor=_colour(image, fill)
    )


def affine(
    image: Image.Image,
    angle: float,
    translate: Pair,
    scale: float,
    shear: Pair,
    center: Pair | None,
    *how: Any,
) -> Image.Image:
    matrix = _geometry.undo_affine(
        center or (image.width / 2, image.height / 2), angle, translate, scale, shear
    )
    return _warped(image, Image.Transform.AFFINE, matrix.flat[:6], *how)


def rotate(
    image: Image.Image, angle: float, expand: bool, center: Any, interpolation: str, fill: Any
) -> Image.Image:
    return image.rotate(angle, _filter(interpolation), expand, center, fillcolor=_colour(image, fill))


def perspective(image: Image.Image, starts: Points, ends: Points, *how: Any) -> Image.Image:
    return _warped(image, Image.Transform.PERSPECTIVE, _geometry.homography(ends, starts).flat[:8], *how)
