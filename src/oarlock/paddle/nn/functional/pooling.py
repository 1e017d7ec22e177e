"""Max, average and power pooling over sliding windows, in one, two and three dimensions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from oarlock.graph import Op, sizes
from oarlock.graph.dtypes import int32
from oarlock.ops import creation, elementwise, indexing, pooling, reduction, windows
from oarlock.paddle._core.call import Scalar, call, call_many, converted, expanded, reshaped, widened
from oarlock.paddle._core.publish import public
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.functional import _arguments as arguments
from oarlock.paddle.nn.functional._arguments import Sizes
from oarlock.paddle.nn.functional._padding import are_known, surrounded
from oarlock.runtime.tensor.placement import follows_inputs

__all__ = [
    "avg_pool1d", "avg_pool2d", "avg_pool3d", "lp_pool1d", "lp_pool2d", "max_pool1d", "max_pool2d",
    "max_pool3d",
]  # fmt: skip

# From `[N, C, H, W]` to the pooled image, and perhaps the places in the flattened image of its pixels.
ImagePool = Callable[[Tensor], list[Tensor]]
_Window = dict[str, Any]

_ONE_CELL = {"kernel_size": 1, "strides": 1, "paddings": (0, 0)}


def by_planes(x: Tensor, in_plane: ImagePool, in_depth: ImagePool) -> list[Tensor]:
    """Pools each plane of a volume, and then an image that has the pooled planes as its rows."""
    batch, channels, depth, height, width = x._shape
    planes, *places = in_plane(reshaped(x, batch, channels * depth, height, width))
    stack = batch, channels, depth, (area := planes._shape[2] * planes._shape[3])
    results = in_depth(reshaped(planes, *stack))
    if places:
        plane = results[1] // area
        place = call(indexing.take_along_axis, reshaped(places[0], *stack), plane, axis=2)
        results[1] = call(elementwise.where, plane < 0, Scalar(-1, int32), plane * (height * width) + place)
    return [reshaped(y, *y._shape[:3], *planes._shape[2:]) for y in results]


def _slid(op: Op, x: Tensor, fill: float, window: _Window, **attrs: Any) -> list[Tensor]:
    if not are_known(window["paddings"]):
        x, attrs["paddings"] = surrounded(x, Scalar(fill, x.dtype), window["paddings"]), ((0, 0), (0, 0))
    return call_many(op, x, **window | attrs)


def _maxima(x: Tensor, window: _Window, with_places: bool) -> list[Tensor]:
    peaks, cells = _slid(pooling.max_pool2d, x, -math.inf, window)
    if not with_places:
        return [peaks]
    ((top, _), (left, _)), (down, across) = window["paddings"], window["strides"]
    width = window["kernel_size"][1]
    rows = call(creation.iota, shape=(cells._shape[2], 1), dtype=int32) * down - top
    columns = call(creation.iota, shape=(cells._shape[3],), dtype=int32) * across - left
    places = (rows + cells // width) * x._shape[3] + columns + cells % width
    return [peaks, call(elementwise.where, peaks == -math.inf, Scalar(-1, int32), places)]


def _means(x: Tensor, window: _Window, exclusive: bool) -> list[Tensor]:
    counted, uncounted = x._shape[2:], window["paddings"]
    if are_known(uncounted) and (exclusive or all(after <= before for before, after in uncounted)):
        return call_many(pooling.avg_pool2d, x, **window, exclusive=exclusive)
    if not exclusive:  # Paddle's divisor counts no more padding at the end of an axis than at its start
        counted = tuple(size + pair[0] + sizes.minimum(*pair) for size, pair in zip(counted, uncounted))
        uncounted = tuple((0, pair[1] - sizes.minimum(*pair)) for pair in uncounted)
    ones = expanded(Scalar(1, x.dtype), (1, 1, *counted))
    (y,) = _slid(pooling.avg_pool2d, x, 0, window, exclusive=False)
    (share,) = _slid(pooling.avg_pool2d, ones, 0, window | {"paddings": uncounted}, exclusive=False)
    return [y / (share + converted(share == 0, x.dtype))]


def _power_sums(x: Tensor, window: _Window, power: float) -> list[Tensor]:
    powers = widened(x) ** power
    cells = call(windows.windows, powers, window=pooling.pool_window(**window), fill=0)
    total = call(reduction.sum_, cells, axis=(4, 5), keepdim=False)
    nonzero = converted(total != 0, total.dtype)  # the root's gradient at zero would be infinite
    return [converted((total + (1 - nonzero)) ** (1 / power) * nonzero, x.dtype)]


class Pooling:
    """A pooling window's settings, checked and brought to at least two dimensions."""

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

    def _window(self, image: tuple[int, ...]) -> _Window:
        paddings = self.paddings or arguments.same_padding(image, self.kernel, self.strides)
        # Paddle keeps a lone window that overhangs the input by less than a stride.
        room = [size + before + after for size, (before, after) in zip(image, paddings)]
        kernel = [
            int(n) if step > 1 and sizes.surely_less(n, k) and k - n < step else k
            for n, k, step in zip(room, self.kernel, self.strides)
        ]
        return {
            "kernel_size": tuple(kernel),
            "strides": self.strides,
            "paddings": paddings,
            "ceil_mode": self.ceil_mode,
        }

    @follows_inputs
    def _pooled(self, x: Tensor, pool: Callable[..., list[Tensor]], option: Any) -> list[Tensor]:
        x = arguments.as_image(self.name, x, self.rank, self.channels_last)
        window = self._window(x._shape[2:])
        if self.rank < 3:
            results = pool(x, window, option)
        else:
            flat = window | {key: window[key][1:] for key in _ONE_CELL}
            deep = window | {key: (window[key][0], one) for key, one in _ONE_CELL.items()}
            results = by_planes(x, lambda y: pool(y, flat, option), lambda y: pool(y, deep, option))
        return [arguments.from_image(y, self.rank, self.channels_last) for y in results]

    def maximum(self, x: Tensor, return_mask: bool) -> Any:
        results = self._pooled(x, _maxima, return_mask)
        return tuple(results) if return_mask else results[0]

    def average(self, x: Tensor, exclusive: bool, divisor_override: float | None = None) -> Tensor:
        if divisor_override is not None and divisor_override <= 0:
            raise ValueError(f"{self.name}: divisor_override must be positive, not {divisor_override}")
        (y,) = self._pooled(x, _means, bool(exclusive))
        return y if divisor_override is None else y * (math.prod(self.kernel) / divisor_override)

    def power(self, x: Tensor, norm_type: float) -> Tensor:
        if norm_type in (0, -math.inf):
            raise ValueError(f"{self.name}: norm_type cannot be {norm_type}")
        pool, option = (_maxima, False) if norm_type == math.inf else (_power_sums, float(norm_type))
        return self._pooled(x, pool, option)[0]


def max_pool1d(
    x: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Any = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    name: str | None = None,
) -> Any:
    """The maximum of each window, channel by channel.

    `[N, C, L]` becomes `[N, C, L_out]`. Along each axis:

        out = (size + padding_before + padding_after - kernel_size) // stride + 1

    `stride` defaults to `kernel_size`, and `ceil_mode` rounds the division up. `padding` takes the forms that
    `conv1d` does. Padding counts as minus infinity.

    With `return_mask`, the result is a pair: the maxima, and the int32 position of each in its signal.
    """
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
    """The maximum of each window, channel by channel.

    `[N, C, H, W]` becomes `[N, C, H_out, W_out]`. Along each axis:

        out = (size + padding_before + padding_after - kernel_size) // stride + 1

    `stride` defaults to `kernel_size`, and `ceil_mode` rounds the division up. `padding` takes the forms that
    `conv2d` does. Padding counts as minus infinity.

    With `return_mask`, the result is a pair: the maxima, and the int32 position of each in its flattened
    image.
    """
    return Pooling("max_pool2d", 2, kernel_size, stride, padding, ceil_mode, data_format).maximum(
        x, return_mask
    )


def max_pool3d(
    x: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Any = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Any:
    """The maximum of each window, channel by channel.

    `[N, C, D, H, W]` becomes `[N, C, D_out, H_out, W_out]`. Along each axis:

        out = (size + padding_before + padding_after - kernel_size) // stride + 1

    `stride` defaults to `kernel_size`, and `ceil_mode` rounds the division up. `padding` takes the forms that
    `conv3d` does. Padding counts as minus infinity.

    With `return_mask`, the result is a pair: the maxima, and the int32 position of each in its flattened
    volume.
    """
    return Pooling("max_pool3d", 3, kernel_size, stride, padding, ceil_mode, data_format).maximum(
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
    """The mean of each window, channel by channel.

    `[N, C, L]` becomes `[N, C, L_out]`. Along each axis:

        out = (size + padding_before + padding_after - kernel_size) // stride + 1

    `stride` defaults to `kernel_size`, and `ceil_mode` rounds the division up. `padding` takes the forms that
    `conv1d` does.

    By default (`exclusive`), the divisor counts only the cells inside the input. Otherwise padding counts as
    zeros.
    """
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
    """The mean of each window, channel by channel.

    `[N, C, H, W]` becomes `[N, C, H_out, W_out]`. Along each axis:

        out = (size + padding_before + padding_after - kernel_size) // stride + 1

    `stride` defaults to `kernel_size`, and `ceil_mode` rounds the division up. `padding` takes the forms that
    `conv2d` does.

    By default (`exclusive`), the divisor counts only the cells inside the input. Otherwise padding counts as
    zeros. `divisor_override` multiplies that mean by `prod(kernel_size) / divisor_override`.

    >>> x = paddle.ones([1, 1, 2, 2])
    >>> F.avg_pool2d(x, 2, padding=1)[0, 0].tolist()
    [[1.0, 1.0], [1.0, 1.0]]
    >>> F.avg_pool2d(x, 2, padding=1, exclusive=False)[0, 0].tolist()
    [[0.25, 0.25], [0.25, 0.25]]
    """
    window = Pooling("avg_pool2d", 2, kernel_size, stride, padding, ceil_mode, data_format)
    return window.average(x, exclusive, divisor_override)


def avg_pool3d(
    x: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Tensor:
    """The mean of each window, channel by channel.

    `[N, C, D, H, W]` becomes `[N, C, D_out, H_out, W_out]`. Along each axis:

        out = (size + padding_before + padding_after - kernel_size) // stride + 1

    `stride` defaults to `kernel_size`, and `ceil_mode` rounds the division up. `padding` takes the forms that
    `conv3d` does.

    By default (`exclusive`), the divisor counts only the cells inside the input. Otherwise padding counts as
    zeros. `divisor_override` multiplies that mean by `prod(kernel_size) / divisor_override`.
    """
    window = Pooling("avg_pool3d", 3, kernel_size, stride, padding, ceil_mode, data_format)
    return window.average(x, exclusive, divisor_override)


@public
def lp_pool1d(
    x: Tensor,
    norm_type: float,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    data_format: str = "NCL",
    name: str | None = None,
) -> Tensor:
    """The root of the sum of each window's powers. An infinite power gives the maximum."""
    return Pooling("lp_pool1d", 1, kernel_size, stride, padding, ceil_mode, data_format).power(x, norm_type)


@public
def lp_pool2d(
    x: Tensor,
    norm_type: float,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Tensor:
    """The root of the sum of each window's powers. An infinite power gives the maximum."""
    return Pooling("lp_pool2d", 2, kernel_size, stride, padding, ceil_mode, data_format).power(x, norm_type)
