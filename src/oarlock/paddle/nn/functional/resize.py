"""Padding and interpolation."""

from __future__ import annotations

from fractions import Fraction
from typing import Any

from oarlock.graph import Dim, sizes
from oarlock.ops import movement, resize
from oarlock.paddle._arguments import choice, integers, shape_of
from oarlock.paddle._dispatch import Scalar, call, converted, reshaped
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.functional import _arguments as arguments
from oarlock.paddle.nn.functional.pooling import adaptive_avg_pool1d, adaptive_avg_pool2d

__all__ = ["interpolate", "pad", "upsample", "zeropad2d"]

_RANKS = {"nearest": (3, 4, 5), "linear": (3,), "bilinear": (4,), "trilinear": (5,), "area": (3, 4)}


def pad(
    x: Tensor,
    pad: Any,
    mode: str = "constant",
    value: float = 0.0,
    data_format: str | None = None,
    pad_from_left_axis: bool = True,
    name: str | None = None,
) -> Tensor:
    """Pads by (before, after) pairs, where a negative size crops.

    A pair for every axis runs from the first, unless `pad_from_left_axis` is off. Fewer run from the last.
    """
    choice("pad", "mode", mode, ("constant", "reflect", "replicate", "circular"))
    shape, sides = shape_of("pad", x), integers("pad", "pad", pad)
    if len(sides) % 2 or len(sides) > 2 * len(shape):
        raise ValueError(f"pad: {list(sides)} is not a list of pairs for shape {list(shape)}")
    pairs = list(zip(sides[::2], sides[1::2]))
    if (
        data_format is not None
        and arguments.is_channels_last("pad", data_format.upper())
        and len(pairs) == len(shape) - 2
    ):
        pairs.insert(0, (0, 0))
    if len(pairs) < len(shape) or not pad_from_left_axis:
        pairs = [(0, 0)] * (len(shape) - len(pairs)) + pairs[::-1]
    if min(sides, default=0) < 0:
        if any(sizes.surely_less(size + min(a, 0) + min(b, 0), 0) for size, (a, b) in zip(shape, pairs)):
            raise ValueError(f"pad: {list(sides)} crops more than there is of shape {list(shape)}")
        x = x[
            tuple(slice(-min(before, 0), size + min(after, 0)) for size, (before, after) in zip(shape, pairs))
        ]
    paddings = tuple((max(before, 0), max(after, 0)) for before, after in pairs)
    if mode != "constant":
        return call(resize.pad_from_edges, x, paddings=paddings, mode=mode)
    fill = converted(reshaped(value), x.dtype) if isinstance(value, Tensor) else Scalar(value, x.dtype)
    return call(movement.pad, x, fill, paddings=paddings)


def zeropad2d(x: Tensor, padding: Any, data_format: str = "NCHW", name: str | None = None) -> Tensor:
    """Pads images with zeros: left, right, top, bottom."""
    shape_of("zeropad2d", x, 4)
    return pad(x, arguments.per_axis("zeropad2d", "padding", padding, 4), data_format=data_format)


def _scales(scale_factor: Any, rank: int) -> tuple[float, ...]:
    listed = scale_factor.tolist() if hasattr(scale_factor, "tolist") else scale_factor
    scales = tuple(map(float, listed)) if isinstance(listed, list | tuple) else (float(listed),) * rank
    if len(scales) != rank or min(scales) <= 0:
        raise ValueError(f"interpolate: scale_factor must be 1 or {rank} positive numbers, not {listed}")
    return scales


def _scaled(length: Any, factor: float) -> Any:
    ratio = Fraction(factor).limit_denominator(1024)
    if isinstance(length, Dim) and (ratio == factor or length.example is None):
        return length * ratio.numerator // ratio.denominator
    return int(int(length) * factor)


def interpolate(
    x: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    name: str | None = None,
) -> Tensor:
    """Resizes to `size` or by `scale_factor`.

    Linear modes align the outer edges; with `align_mode=1` the first pixels; with `align_corners` both ends.
    """
    mode = mode.lower()
    if mode == "bicubic" or antialias:
        raise NotImplementedError("interpolate: Oarlock does not have mode 'bicubic' or antialias")
    choice("interpolate", "mode", mode, list(_RANKS))
    choice("interpolate", "align_mode", align_mode, (0, 1))
    if align_corners and mode == "nearest":
        raise ValueError("interpolate: align_corners does not go with mode 'nearest'")
    if (size is None) == (scale_factor is None):
        raise ValueError(f"interpolate: give one of size and scale_factor, not {size} and {scale_factor}")
    rank = len(shape_of(f"interpolate in mode {mode!r}", x, *_RANKS[mode])) - 2
    channels_last = data_format is not None and arguments.is_channels_last(
        "interpolate", data_format.upper(), rank
    )
    x = arguments.channels_to_front(x) if channels_last else x
    scales: tuple[float | None, ...] = (None,) * rank
    if size is None:
        factors = _scales(scale_factor, rank)
        size = [_scaled(length, factor) for length, factor in zip(x._shape[2:], factors)]
        # As in Paddle, an image that keeps its size is copied, whatever the factors.
        if not recompute_scale_factor and not all(map(sizes.surely_equal, size, x._shape[2:])):
            scales = factors
    shape = arguments.positive("interpolate", "size", size, rank)
    if mode == "area":
        y = adaptive_avg_pool1d(x, shape) if rank == 1 else adaptive_avg_pool2d(x, shape)
    elif mode == "nearest":
        y = call(resize.nearest_interp, x, shape=shape, scales=scales)
    else:
        coordinates = "align_corners" if align_corners else "asymmetric" if align_mode else "half_pixel"
        y = call(resize.linear_interp, x, shape=shape, scales=scales, coordinates=coordinates)
    return arguments.channels_to_back(y) if channels_last else y


def upsample(
    x: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    name: str | None = None,
) -> Tensor:
    """Another name for `interpolate`."""
    return interpolate(x, size, scale_factor, mode, align_corners, align_mode, data_format)
