"""Interpolation."""

from __future__ import annotations

from typing import Any

import numpy as np

from oarlock.graph import dtypes, sizes
from oarlock.ops import resize
from oarlock.paddle._core.arguments import choice, shape_of
from oarlock.paddle._core.call import call, converted
from oarlock.paddle._core.publish import public
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.functional import _arguments as arguments
from oarlock.paddle.nn.functional._adaptive_pooling import adaptive_average

__all__ = ["interpolate", "upsample"]

_RANKS = {"nearest": (3, 4, 5), "linear": (3,), "bilinear": (4,), "trilinear": (5,)}
_RANKS |= {"bicubic": (4,), "area": (3, 4, 5)}


def _scales(scale_factor: Any, rank: int) -> tuple[float, ...]:
    listed = scale_factor.tolist() if hasattr(scale_factor, "tolist") else scale_factor
    scales = tuple(map(float, listed)) if isinstance(listed, list | tuple) else (float(listed),) * rank
    if len(scales) != rank or min(scales) <= 0:
        raise ValueError(f"interpolate: scale_factor must be 1 or {rank} positive numbers, not {listed}")
    return scales


def _whole(size: Any) -> Any:
    """Sizes with their fractions dropped, since programs often divide them with `/`."""
    if isinstance(size, list | tuple):
        return [_whole(item) for item in size]
    if isinstance(size, Tensor):
        return converted(size, dtypes.int64) if size.dtype in dtypes.FLOATS else size
    return np.asarray(size).astype(np.int64) if isinstance(size, float | np.floating | np.ndarray) else size


@public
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
    """Resizes the spatial axes of `[N, C, ...]` inputs to `size`, or to `floor(old * scale_factor)`.

    Give one of the two, as one number or one for each spatial axis. `data_format` may put the channels last.
    `mode` is "nearest" or "area" (adaptive average pooling) for signals, images and volumes, "linear" for
    signals, "bilinear" or "bicubic" for images, and "trilinear" for volumes.

    Along an axis, new pixel `i` is read from this position in the old ones:

        floor(i * step)                  "nearest"
        (i + 0.5) * step - 0.5           linear modes and "bicubic": the outer edges align
        i * step                         linear modes with `align_mode=1`: the first pixels align
        i * (old - 1) / (new - 1)        `align_corners`: the first and the last pixels align

    `step` is `1 / scale_factor`. Given `size` or `recompute_scale_factor`, it is `old / new`. With
    `antialias`, "bilinear" and "bicubic" filter each new pixel from all the old ones that it covers.

    >>> x = paddle.to_tensor([[[0.0, 4.0]]])
    >>> F.interpolate(x, scale_factor=2).tolist()
    [[[0.0, 0.0, 4.0, 4.0]]]
    >>> F.interpolate(x, scale_factor=2, mode="linear").tolist()
    [[[0.0, 1.0, 3.0, 4.0]]]
    """
    if (size is None) == (scale_factor is None):
        raise ValueError(f"interpolate: give one of size and scale_factor, not {size} and {scale_factor}")
    return resized(
        x, size, scale_factor, mode, align_corners, align_mode, data_format, recompute_scale_factor, antialias
    )


def resized(
    x: Tensor, size: Any, scale_factor: Any, mode: str, align_corners: bool, align_mode: int,
    data_format: str | None, recompute_scale_factor: bool | None, antialias: bool,
) -> Tensor:  # fmt: skip
    """`interpolate`. Given both, `size` is the result's and `scale_factor` sets the step between pixels."""
    mode = mode.lower()
    choice("interpolate", "mode", mode, list(_RANKS))
    choice("interpolate", "align_mode", align_mode, (0, 1))
    if align_corners and mode == "nearest":
        raise ValueError("interpolate: align_corners does not go with mode 'nearest'")
    if antialias and mode not in ("bilinear", "bicubic"):
        raise ValueError(f"interpolate: antialias does not go with mode {mode!r}")
    rank = len(shape_of(f"interpolate in mode {mode!r}", x, *_RANKS[mode])) - 2
    channels_last = data_format is not None and arguments.is_channels_last(
        "interpolate", data_format.upper(), rank
    )
    x = arguments.channels_to_front(x) if channels_last else x
    factors = () if scale_factor is None else _scales(scale_factor, rank)
    if size is None:
        size = list(map(sizes.scaled, x._shape[2:], factors))
    shape = arguments.positive("interpolate", "size", _whole(size), rank)
    # As in Paddle, an image that keeps its size is copied, whatever the factors.
    stepped = factors and not recompute_scale_factor and not all(map(sizes.surely_equal, shape, x._shape[2:]))
    target: Any = {"shape": shape, "scales": factors if stepped else (None,) * rank}
    if mode == "nearest":
        y = call(resize.nearest_interp, x, **target)
    elif mode == "area":
        y = adaptive_average("interpolate", x, target["shape"], rank, False)
    else:
        y = converted(x, dtypes.float32) if x.dtype is dtypes.uint8 else x
        cubic, corners = mode == "bicubic", bool(align_corners)
        if antialias:
            y = call(resize.antialiased_interp, y, **target, align_corners=corners, cubic=cubic)
        elif cubic:
            y = call(resize.cubic_interp, y, **target, align_corners=corners)
        else:
            coordinates = "align_corners" if corners else "asymmetric" if align_mode else "half_pixel"
            y = call(resize.linear_interp, y, **target, coordinates=coordinates)
        y = converted(y.clip(0, 255), x.dtype) if x.dtype is dtypes.uint8 else y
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
