"""Max, average and adaptive pooling, in one and two dimensions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from oarlock.graph import sizes
from oarlock.graph.dtypes import int32
from oarlock.ops import creation, indexing, movement, pooling, reduction
from oarlock.paddle._dispatch import Scalar, call, call_many, converted
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.functional import _arguments as arguments
from oarlock.paddle.nn.functional._arguments import Sizes

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_max_pool1d", "adaptive_max_pool2d", "avg_pool1d",
    "avg_pool2d", "max_pool1d", "max_pool2d",
]  # fmt: skip

_OutputSize = int | Sequence[int | None]


class Pooling:
    """A pooling window's settings, checked and brought to two dimensions."""

    def __init__(
        self,
        name: str,
        rank: int,
        kernel_size: Sizes,
        stride: Sizes | None,
        padding: Any,
        ceil_mode: bool,
        data_format: str | None = None,
    ) -> None:
        self.name, self.rank, self.ceil_mode = name, rank, bool(ceil_mode)
        self.channels_last = data_format is not None and arguments.is_channels_last(name, data_format, rank)
        row = (1,) * (2 - rank)
        self.kernel = row + arguments.positive(name, "kernel_size", kernel_size, rank)
        self.strides = (
            self.kernel if stride is None else row + arguments.positive(name, "stride", stride, rank)
        )
        pairs = arguments.window_padding(name, padding, rank, self.channels_last)
        self.paddings = pairs and ((0, 0),) * (2 - rank) + pairs
        if ceil_mode and pairs and isinstance(padding, str):
            raise ValueError(f"{name}: ceil_mode does not go with padding {padding!r}")

    def _window(self, x: Tensor) -> dict[str, Any]:
        image = x._shape[2:]
        paddings = self.paddings or arguments.same_padding(image, self.kernel, self.strides)
        # Paddle keeps a lone window that overhangs the input by less than a stride.
        room = [size + before + after for size, (before, after) in zip(image, paddings)]
        kernel = tuple(
            [
                int(n) if step > 1 and sizes.surely_less(n, k) and k - n < step else k
                for n, k, step in zip(room, self.kernel, self.strides)
            ]
        )
        return {
            "kernel_size": kernel,
            "strides": self.strides,
            "paddings": paddings,
            "ceil_mode": self.ceil_mode,
        }

    def maximum(self, x: Tensor, return_mask: bool) -> Any:
        x = arguments.as_image(self.name, x, self.rank, self.channels_last)
        window = self._window(x)
        peaks, cells = call_many(pooling.max_pool2d, x, **window)
        peaks = arguments.from_image(peaks, self.rank, self.channels_last)
        if not return_mask:
            return peaks
        (top, _), (left, _) = window["paddings"]
        width = window["kernel_size"][1]
        rows = call(creation.iota, shape=(cells._shape[2], 1), dtype=int32) * self.strides[0] - top
        columns = call(creation.iota, shape=(cells._shape[3],), dtype=int32) * self.strides[1] - left
        mask = (rows + cells // width) * x._shape[3] + columns + cells % width
        return peaks, arguments.from_image(mask, self.rank, self.channels_last)

    def average(self, x: Tensor, exclusive: bool, divisor_override: float | None = None) -> Tensor:
        x = arguments.as_image(self.name, x, self.rank, self.channels_last)
        window = self._window(x)
        window["exclusive"] = bool(exclusive)
        y = call(pooling.avg_pool2d, x, **window)
        surplus = tuple((0, max(after - before, 0)) for before, after in window["paddings"])
        if not exclusive and surplus != ((0, 0), (0, 0)):
            # Paddle's divisor counts no more padding at the end of an axis than there is at its start.
            counted = (size + pair[0] + min(pair) for size, pair in zip(x._shape[2:], window["paddings"]))
            ones = call(movement.expand, Scalar(1, x.dtype), shape=(1, 1, *counted))
            share = call(pooling.avg_pool2d, ones, **window | {"paddings": surplus})
            y = y / (share + converted(share == 0, x.dtype))
        if divisor_override is not None:
            if divisor_override <= 0:
                raise ValueError(f"{self.name}: divisor_override must be positive, not {divisor_override}")
            y = y * (math.prod(self.kernel) / divisor_override)
        return arguments.from_image(y, self.rank, self.channels_last)


def max_pool1d(
    x: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Any = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    name: str | None = None,
) -> Any:
    """The maximum of each window, and with `return_mask` its position in the signal."""
    return Pooling("max_pool1d", 1, kernel_size, stride, padding, ceil_mode).maximum(x, return_mask)


def max_pool2d(
    x: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Any = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Any:
    """The maximum of each window, and with `return_mask` its position in the flattened image."""
    return Pooling("max_pool2d", 2, kernel_size, stride, padding, ceil_mode, data_format).maximum(
        x, return_mask
    )


def avg_pool1d(
    x: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Any = 0,
    exclusive: bool = True,
    ceil_mode: bool = False,
    name: str | None = None,
) -> Tensor:
    """The mean of each window. If `exclusive`, padding is left out of the divisor."""
    return Pooling("avg_pool1d", 1, kernel_size, stride, padding, ceil_mode).average(x, exclusive)


def avg_pool2d(
    x: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """The mean of each window. `divisor_override` scales that by the window's area over the divisor."""
    window = Pooling("avg_pool2d", 2, kernel_size, stride, padding, ceil_mode, data_format)
    return window.average(x, exclusive, divisor_override)


def _output_size(name: str, image: Tensor, size: _OutputSize, rank: int) -> tuple[int, ...]:
    if isinstance(size, list | tuple) and len(size) == rank:
        size = [own if wanted is None else wanted for wanted, own in zip(size, image._shape[-rank:])]
    return (1,) * (2 - rank) + arguments.positive(name, "output_size", size, rank)


def _adaptive_average(name: str, x: Tensor, size: _OutputSize, rank: int, channels_last: bool) -> Tensor:
    x = arguments.as_image(name, x, rank, channels_last)
    y = call(pooling.adaptive_avg_pool2d, x, output_size=_output_size(name, x, size, rank))
    return arguments.from_image(y, rank, channels_last)


def _best_of_bins(x: Tensor, axis: int, count: int) -> Tensor:
    """Where along `axis` each of `count` bins has its maximum."""
    size, found = x._shape[axis], []
    for n in range(count):
        first, end = n * size // count, -(-(n + 1) * size // count)
        part = x[:, :, first:end] if axis == 2 else x[..., first:end]
        found.append(call(reduction.argmax, part, axis=axis, keepdim=True) + first)
    return call(movement.concat, *found, axis=axis)


def _adaptive_maximum(name: str, x: Tensor, size: _OutputSize, rank: int, return_mask: bool) -> Any:
    x = arguments.as_image(name, x, rank, False)
    height, width = _output_size(name, x, size, rank)
    peaks = arguments.from_image(
        call(pooling.adaptive_max_pool2d, x, output_size=(height, width)), rank, False
    )
    if not return_mask:
        return peaks
    columns = _best_of_bins(x, 3, width)
    rows = _best_of_bins(call(indexing.take_along_axis, x, columns, axis=3), 2, height)
    mask = rows * x._shape[3] + call(indexing.take_along_axis, columns, rows, axis=2)
    return peaks, arguments.from_image(converted(mask, int32), rank, False)


def adaptive_avg_pool1d(x: Tensor, output_size: _OutputSize, name: str | None = None) -> Tensor:
    """The means of `output_size` bins that cover the signal."""
    return _adaptive_average("adaptive_avg_pool1d", x, output_size, 1, False)


def adaptive_avg_pool2d(
    x: Tensor, output_size: _OutputSize, data_format: str = "NCHW", name: str | None = None
) -> Tensor:
    """The means of a grid of bins that cover the image. A size of None keeps that axis."""
    channels_last = arguments.is_channels_last("adaptive_avg_pool2d", data_format, 2)
    return _adaptive_average("adaptive_avg_pool2d", x, output_size, 2, channels_last)


def adaptive_max_pool1d(
    x: Tensor, output_size: _OutputSize, return_mask: bool = False, name: str | None = None
) -> Any:
    """The maxima of `output_size` bins, and with `return_mask` their positions."""
    return _adaptive_maximum("adaptive_max_pool1d", x, output_size, 1, return_mask)


def adaptive_max_pool2d(
    x: Tensor, output_size: _OutputSize, return_mask: bool = False, name: str | None = None
) -> Any:
    """The maxima of a grid of bins, and with `return_mask` their positions in the flattened image."""
    return _adaptive_maximum("adaptive_max_pool2d", x, output_size, 2, return_mask)
