"""Functions of one image: a PIL image, an `[H, W]` or `[H, W, C]` array, or a `[C, H, W]` tensor.

Each gives an image of the same kind. As in Paddle, the three kinds do not give the same pixels.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from PIL import Image

from oarlock.paddle._core.arguments import choice, integers
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor import creation
from oarlock.paddle.vision.transforms import _tensors
from oarlock.paddle.vision.transforms._geometry import Pair, Points
from oarlock.paddle.vision.transforms._kinds import Size, kind_of, sides, size_of

__all__ = [
    "adjust_brightness", "adjust_contrast", "adjust_hue", "adjust_saturation", "affine", "center_crop",
    "crop", "erase", "hflip", "normalize", "pad", "perspective", "resize", "rotate", "to_grayscale",
    "to_tensor", "vflip",
]  # fmt: skip


def _is_pil_image(img: Any) -> bool:
    return isinstance(img, Image.Image)


def _is_tensor_image(img: Any) -> bool:
    return isinstance(img, Tensor)


def _is_numpy_image(img: Any) -> bool:
    return isinstance(img, np.ndarray) and img.ndim in (2, 3)


def _pair(name: str, argument: str, value: Any) -> tuple[float, float]:
    if np.shape(value) != (2,):
        raise ValueError(f"{name}: {argument} must be two numbers, not {value!r}")
    return float(value[0]), float(value[1])


def _fill(name: str, img: Any, fill: Any) -> Any:
    if _is_tensor_image(img) and np.size(fill) not in (1, channels := [1, *img.shape][-3]):
        raise ValueError(f"{name}: fill {fill} does not fit {channels} channels")
    return fill


def to_tensor(pic: Any, data_format: str = "CHW") -> Any:
    """A tensor of the pixels. Bytes become float32 between 0 and 1; other dtypes keep their values."""
    choice("to_tensor", "data_format", data_format, ("CHW", "HWC"))
    if kind_of("to_tensor", pic) is _tensors:
        return pic if data_format == "CHW" else pic.transpose([1, 2, 0])
    pixels = np.atleast_3d(pic)
    if _is_pil_image(pic) and pic.mode == "1":
        pixels = pixels.astype(np.float32)
    elif _is_pil_image(pic) and pic.mode.startswith("I"):
        pixels = pixels.astype(np.int32)
    elif pixels.dtype == np.uint8:
        pixels = pixels / np.float32(255)
    return creation.to_tensor(pixels.transpose(2, 0, 1) if data_format == "CHW" else pixels)


def normalize(img: Any, mean: Any, std: Any, data_format: str = "CHW", to_rgb: bool = False) -> Any:
    """`(img - mean) / std` for each channel. A PIL image gives an array, which is `[H, W, C]`.

    As in Paddle, `to_rgb` reverses the last axis of an array, whatever the format, and leaves a tensor alone.
    """
    choice("normalize", "data_format", data_format := data_format.upper(), ("CHW", "HWC"))
    shape = (-1, 1, 1) if data_format == "CHW" else (1, 1, -1)
    if _is_tensor_image(img):
        x = _tensors.as_floats(img)
        mean, std = (_tensors.per_channel(x, numbers, shape) for numbers in (mean, std))
    else:
        x = np.asarray(img, np.float32 if _is_pil_image(img) else None)
        x = x[..., ::-1] if to_rgb else x
        mean, std = (np.asarray(numbers, np.float32).reshape(shape) for numbers in (mean, std))
    channels = [1, *x.shape][shape.index(-1) - 3]
    if len({channels, int(mean.size), int(std.size)} - {1, -1}) > 1:
        raise ValueError(
            f"normalize: {int(mean.size)} means and {int(std.size)} deviations do not fit"
            f" a {data_format} image of shape {list(x.shape)}"
        )
    return (x - mean) / std


def resize(img: Any, size: Size, interpolation: str = "bilinear") -> Any:
    """Resamples to a height and width. One number is the length of the shorter side."""
    kind, (height, width) = kind_of("resize", img), sides("resize", size)
    choice("resize", "interpolation", interpolation := interpolation.lower(), kind.RESIZING)
    if np.size(size) == 1:
        rows, columns = kind.size_of(img)
        if (shorter := min(rows, columns)) == height:
            return img
        height, width = height * rows // shorter, width * columns // shorter
    return kind.resize(img, height, width, interpolation)


def pad(img: Any, padding: Size, fill: Any = 0, padding_mode: str = "constant") -> Any:
    """Pads left, top, right and bottom; fewer numbers repeat.

    As in Paddle, one number as `fill` reaches only the first channel of a PIL image or an array.
    """
    choice("pad", "padding_mode", padding_mode, ("constant", "edge", "reflect", "symmetric"))
    found = integers("pad", "padding", padding)
    if len(found) not in (1, 2, 4):
        raise ValueError(f"pad: padding must be 1, 2 or 4 integers, not {padding!r}")
    return kind_of("pad", img).pad(img, (found * 4)[:4], _fill("pad", img, fill), padding_mode)


def crop(img: Any, top: int, left: int, height: int, width: int) -> Any:
    """A rectangle of the image. An array or tensor is sliced, and a PIL image is black beyond its edges."""
    return kind_of("crop", img).crop(img, top, left, height, width)


def center_crop(img: Any, output_size: Size) -> Any:
    """The rectangle of that size in the middle. Beyond the image's edges it is zero."""
    (rows, columns), (height, width) = size_of("center_crop", img), sides("center_crop", output_size)
    top, left = round((rows - height) / 2), round((columns - width) / 2)
    if margin := max(height - rows, width - columns, 0):
        img = pad(img, margin)
    return crop(img, top + margin, left + margin, height, width)


def hflip(img: Any) -> Any:
    """Swaps left and right."""
    return kind_of("hflip", img).flip(img, horizontal=True)


def vflip(img: Any) -> Any:
    """Swaps top and bottom."""
    return kind_of("vflip", img).flip(img, horizontal=False)


def erase(img: Any, i: int, j: int, h: int, w: int, v: Any, inplace: bool = False) -> Any:
    """Sets `h` rows from `i` and `w` columns from `j` to `v`."""
    return kind_of("erase", img).erase(img, slice(i, i + h), slice(j, j + w), v, inplace)


def _factor(name: str, factor: float) -> float:
    if factor < 0:
        raise ValueError(f"{name}: the factor must not be negative, but is {factor}")
    return factor


def adjust_brightness(img: Any, brightness_factor: float) -> Any:
    """Multiplies the pixels, which saturate at white."""
    return kind_of("adjust_brightness", img).brightness(img, _factor("adjust_brightness", brightness_factor))


def adjust_contrast(img: Any, contrast_factor: float) -> Any:
    """Multiplies the pixels' distances from the mean grey. For an array, Paddle's grey is always 74."""
    return kind_of("adjust_contrast", img).contrast(img, _factor("adjust_contrast", contrast_factor))


def adjust_saturation(img: Any, saturation_factor: float) -> Any:
    """Multiplies each pixel's distance from its own grey.

    As in Paddle, an array's multiplier is drawn by `np.random`, within `saturation_factor` of 1.
    """
    return kind_of("adjust_saturation", img).saturation(img, _factor("adjust_saturation", saturation_factor))


def adjust_hue(img: Any, hue_factor: float) -> Any:
    """Turns the hues by that fraction of the colour circle."""
    if not -0.5 <= hue_factor <= 0.5:
        raise ValueError(f"adjust_hue: hue_factor must be between -0.5 and 0.5, not {hue_factor}")
    return kind_of("adjust_hue", img).hue(img, hue_factor)


def to_grayscale(img: Any, num_output_channels: int = 1) -> Any:
    """The luma of an RGB image, in one channel or three."""
    choice("to_grayscale", "num_output_channels", num_output_channels, (1, 3))
    return kind_of("to_grayscale", img).grayscale(img, num_output_channels)


def _warp(name: str, img: Any, *arguments: Any, interpolation: str, fill: Any) -> Any:
    kind = kind_of(name, img)
    choice(name, "interpolation", interpolation, kind.WARPING)
    return getattr(kind, name)(img, *arguments, interpolation, _fill(name, img, fill))


def affine(
    img: Any,
    angle: float,
    translate: Pair,
    scale: float,
    shear: float | Pair,
    interpolation: str = "nearest",
    fill: Any = 0,
    center: Pair | None = None,
) -> Any:
    """Shears and turns clockwise by degrees and scales, all about `center`, and then moves by pixels.

    As in Paddle, an array turns anticlockwise, and its default centre is the top left corner.
    """
    if scale <= 0:
        raise ValueError(f"affine: scale must be positive, not {scale}")
    slants: Any = (
        np.ravel(shear).tolist() * 2 if np.shape(shear) == (1,) else shear if np.ndim(shear) else (shear, 0)
    )
    translate, slants = _pair("affine", "translate", translate), _pair("affine", "shear", slants)
    center = None if center is None else _pair("affine", "center", center)
    return _warp(
        "affine", img, angle, translate, scale, slants, center, interpolation=interpolation, fill=fill
    )


def rotate(
    img: Any,
    angle: float,
    interpolation: str = "nearest",
    expand: bool = False,
    center: Pair | None = None,
    fill: Any = 0,
) -> Any:
    """Turns anticlockwise by degrees. With `expand`, the result is large enough for the whole image."""
    center = None if center is None else _pair("rotate", "center", center)
    return _warp("rotate", img, float(angle), expand, center, interpolation=interpolation, fill=fill)


def perspective(
    img: Any, startpoints: Points, endpoints: Points, interpolation: str = "nearest", fill: Any = 0
) -> Any:
    """The projection that takes four points (x, y) to four others."""
    if not np.shape(startpoints) == np.shape(endpoints) == (4, 2):
        raise ValueError(f"perspective: needs two lists of four points, not {startpoints} and {endpoints}")
    return _warp("perspective", img, startpoints, endpoints, interpolation=interpolation, fill=fill)
