"""Pooling to a given size: adaptive and fractional."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from oarlock.graph import Op, dtypes
from oarlock.ops import pooling
from oarlock.paddle._core.arguments import Ints, shape_of
from oarlock.paddle._core.call import Scalar, call_many, converted, expanded
from oarlock.paddle._core.publish import public
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.functional import _arguments as arguments
from oarlock.paddle.nn.functional._arguments import Sizes
from oarlock.paddle.nn.functional.pooling import by_planes
from oarlock.paddle.tensor.creation import positions
from oarlock.paddle.tensor.random import rand

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "adaptive_max_pool1d",
    "adaptive_max_pool2d", "adaptive_max_pool3d", "fractional_max_pool2d", "fractional_max_pool3d",
]  # fmt: skip

_OutputSize = int | Sequence[int | None]


def _output_size(name: str, image: Tensor, size: _OutputSize, rank: int) -> Ints:
    if isinstance(size, list | tuple) and len(size) == rank:
        size = [own if wanted is None else wanted for wanted, own in zip(size, image._shape[-rank:])]
    return (1,) * (2 - rank) + arguments.positive(name, "output_size", size, rank)


def _adaptive(op: Op, name: str, x: Tensor, size: _OutputSize, rank: int, last: bool) -> list[Tensor]:
    x = arguments.as_image(name, x, rank, last)
    counts = _output_size(name, x, size, rank)
    if rank < 3:
        results = call_many(op, x, output_size=counts)
    else:
        results = by_planes(
            x,
            lambda planes: call_many(op, planes, output_size=counts[1:]),
            lambda rows: call_many(op, rows, output_size=(counts[0], rows._shape[3])),
        )
    return [arguments.from_image(y, rank, last) for y in results]


def adaptive_average(name: str, x: Tensor, size: _OutputSize, rank: int, channels_last: bool) -> Tensor:
    return _adaptive(pooling.adaptive_avg_pool2d, name, x, size, rank, channels_last)[0]


def _adaptive_maximum(name: str, x: Tensor, size: _OutputSize, rank: int, return_mask: bool) -> Any:
    peaks, places = _adaptive(pooling.adaptive_max_pool2d, name, x, size, rank, False)
    return (peaks, places) if return_mask else peaks


@public
def adaptive_avg_pool1d(x: Tensor, output_size: _OutputSize, name: str | None = None) -> Tensor:
    """Averages signals of any size into `output_size` bins. A size of 1 is global average pooling.

    `[N, C, L]` becomes `[N, C, output_size]`. Along an axis, bin `i` of `n` runs from `floor(i * size / n)`
    up to `ceil((i + 1) * size / n)`, so bins may overlap.
    """
    return adaptive_average("adaptive_avg_pool1d", x, output_size, 1, False)


@public
def adaptive_avg_pool2d(
    x: Tensor, output_size: _OutputSize, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """Averages images of any size into `output_size` bins. A size of 1 is global average pooling.

    `[N, C, H, W]` becomes `[N, C, *output_size]`. Along an axis, bin `i` of `n` runs from
    `floor(i * size / n)` up to `ceil((i + 1) * size / n)`, so bins may overlap. One integer stands for every
    axis, and None in a list keeps that axis.
    """
    channels_last = arguments.is_channels_last("adaptive_avg_pool2d", data_format, 2)
    return adaptive_average("adaptive_avg_pool2d", x, output_size, 2, channels_last)


@public
def adaptive_avg_pool3d(
    x: Tensor, output_size: _OutputSize, data_format: str = "NCDHW", name: str | None = None
) -> Tensor:
    """Averages volumes of any size into `output_size` bins. A size of 1 is global average pooling.

    `[N, C, D, H, W]` becomes `[N, C, *output_size]`. Along an axis, bin `i` of `n` runs from
    `floor(i * size / n)` up to `ceil((i + 1) * size / n)`, so bins may overlap. One integer stands for every
    axis, and None in a list keeps that axis.
    """
    channels_last = arguments.is_channels_last("adaptive_avg_pool3d", data_format, 3)
    return adaptive_average("adaptive_avg_pool3d", x, output_size, 3, channels_last)


@public
def adaptive_max_pool1d(
    x: Tensor, output_size: _OutputSize, return_mask: bool = False, name: str | None = None
) -> Any:
    """The maxima of `output_size` bins that cover signals of any size.

    `[N, C, L]` becomes `[N, C, output_size]`. Along an axis, bin `i` of `n` runs from `floor(i * size / n)`
    up to `ceil((i + 1) * size / n)`, so bins may overlap.

    With `return_mask`, the result is a pair: the maxima, and the int32 position of each in its signal.
    """
    return _adaptive_maximum("adaptive_max_pool1d", x, output_size, 1, return_mask)


@public
def adaptive_max_pool2d(
    x: Tensor, output_size: _OutputSize, return_mask: bool = False, name: str | None = None
) -> Any:
    """The maxima of `output_size` bins that cover images of any size.

    `[N, C, H, W]` becomes `[N, C, *output_size]`. Along an axis, bin `i` of `n` runs from
    `floor(i * size / n)` up to `ceil((i + 1) * size / n)`, so bins may overlap. One integer stands for every
    axis, and None in a list keeps that axis.

    With `return_mask`, the result is a pair: the maxima, and the int32 position of each in its flattened
    image.
    """
    return _adaptive_maximum("adaptive_max_pool2d", x, output_size, 2, return_mask)


@public
def adaptive_max_pool3d(
    x: Tensor, output_size: _OutputSize, return_mask: bool = False, name: str | None = None
) -> Any:
    """The maxima of `output_size` bins that cover volumes of any size.

    `[N, C, D, H, W]` becomes `[N, C, *output_size]`. Along an axis, bin `i` of `n` runs from
    `floor(i * size / n)` up to `ceil((i + 1) * size / n)`, so bins may overlap. One integer stands for every
    axis, and None in a list keeps that axis.

    With `return_mask`, the result is a pair: the maxima, and the int32 position of each in its flattened
    volume.
    """
    return _adaptive_maximum("adaptive_max_pool3d", x, output_size, 3, return_mask)


def _fractional_bins(size: int, count: int, kernel: int | None, u: Tensor) -> Tensor:
    """The cells of each bin. Bins start at the pseudo-random sequence of Graham (2014), shifted by `u`."""
    if kernel is None:
        # In float32, as in Paddle, since rounding decides an edge that falls on a whole number.
        ratio, short = size / count, size // count
        spans, before = np.array([[short + 2, size + 1 - short], [1, count - 1]], np.float32)
        # This bound on the shift keeps the first and the last bin within a cell of the others' length.
        u = u * float(min(spans / np.float32(ratio) - before))
    else:
        ratio = (size - kernel) / max(count - 1, 1)
    edges = ((converted(positions(count + 1, 1), u.dtype) + u) * ratio).floor()
    edges = converted(edges - edges[0], dtypes.int64)
    if kernel is None:
        return (edges[:-1] + positions(size // count + 1)).minimum(edges[1:] - 1)  # type: ignore[no-any-return]
    return edges[:-1] + positions(kernel)


def _fractional(
    name: str, x: Tensor, size: _OutputSize, rank: int, kernel_size: Sizes | None, u: float | None, mask: bool
) -> Any:
    image, counts = [int(n) for n in shape_of(name, x, rank + 2)[2:]], _output_size(name, x, size, rank)
    kernel = (
        (None,) * rank if kernel_size is None else arguments.positive(name, "kernel_size", kernel_size, rank)
    )
    if any(n < count + (k or 1) - 1 for n, count, k in zip(image, counts, kernel)):
        raise ValueError(f"{name}: {list(counts)} bins with kernel_size {kernel_size} do not fit in {image}")
    if not 0 <= (u or 0) < 1:
        raise ValueError(f"{name}: random_u must be between 0 and 1, not {u}")
    shift = expanded(Scalar(u, dtypes.float32), ()) if u else rand([], dtypes.float32)
    bins = (_fractional_bins(n, int(count), k, shift) for n, count, k in zip(image, counts, kernel))
    peaks, places = call_many(pooling.max_of_bins, x, *bins)
    return (peaks, places) if mask else peaks


@public
def fractional_max_pool2d(
    x: Tensor,
    output_size: _OutputSize,
    kernel_size: Sizes | None = None,
    random_u: float | None = None,
    return_mask: bool = False,
    name: str | None = None,
) -> Any:
    """The maxima of bins whose edges `random_u` shifts. It is drawn anew in each call unless it is given.

    The bins tile the image, or with `kernel_size` are of that size and may overlap.
    """
    return _fractional("fractional_max_pool2d", x, output_size, 2, kernel_size, random_u, return_mask)


@public
def fractional_max_pool3d(
    x: Tensor,
    output_size: _OutputSize,
    kernel_size: Sizes | None = None,
    random_u: float | None = None,
    return_mask: bool = False,
    name: str | None = None,
) -> Any:
    """`fractional_max_pool2d` for volumes."""
    return _fractional("fractional_max_pool3d", x, output_size, 3, kernel_size, random_u, return_mask)
