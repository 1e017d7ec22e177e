"""Layers that pool over sliding windows, and those that undo it."""

from __future__ import annotations

import functools
from typing import Any

from oarlock.paddle._core.publish import public
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.functional._arguments import Sizes
from oarlock.paddle.nn.functional._unpooling import unpooled
from oarlock.paddle.nn.functional.pooling import Pooling
from oarlock.paddle.nn.layer._spatial import spatial
from oarlock.paddle.nn.layer.layers import Configured

__all__ = [
    "AvgPool1D", "AvgPool2D", "AvgPool3D", "LPPool1D", "LPPool1d", "LPPool2D", "LPPool2d", "MaxPool1D",
    "MaxPool2D", "MaxPool3D", "MaxUnPool1D", "MaxUnPool2D", "MaxUnPool3D", "MaxUnpool1d", "MaxUnpool2d",
    "MaxUnpool3d",
]  # fmt: skip


class _Pool(Configured):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None,
        padding: Any,
        ceil_mode: bool,
        data_format: str,
        name: str | None,
    ) -> None:
        super().__init__()
        self.ksize, self.stride, self.padding = kernel_size, stride, padding
        self.ceil_mode, self.data_format, self.name = ceil_mode, data_format, name

    @property
    def kernel_size(self) -> Sizes:
        """The window's size."""
        return self.ksize

    @kernel_size.setter
    def kernel_size(self, size: Sizes) -> None:
        self.ksize = size

    @functools.cached_property
    def _settings(self) -> Pooling:
        window = self.ksize, self.stride, self.padding, self.ceil_mode
        return Pooling(type(self).__name__, self._rank, *window, self.data_format)

    def extra_repr(self) -> str:
        return f"kernel_size={self.ksize}, stride={self.stride}, padding={self.padding}"


class MaxPool1D(_Pool):
    """The maximum of each window, channel by channel.

    `[N, C, L]` becomes `[N, C, L_out]`. Along each axis:

        out = (size + padding_before + padding_after - kernel_size) // stride + 1

    `stride` defaults to `kernel_size`, and `ceil_mode` rounds the division up. `padding` takes the forms that
    `Conv1D` does. Padding counts as minus infinity.

    With `return_mask`, the result is a pair: the maxima, and the int32 position of each in its signal.
    """

    _rank = 1

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Any = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, "NCL", name)
        self.return_mask = return_mask

    def forward(self, input: Tensor) -> Any:
        return self._settings.maximum(input, self.return_mask)


class _MaxPool(_Pool):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Any = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, data_format, name)
        self.return_mask = return_mask

    def forward(self, x: Tensor) -> Any:
        return self._settings.maximum(x, self.return_mask)


@spatial(2)
class MaxPool2D(_MaxPool):
    """The maximum of each window, channel by channel.

    `[N, C, H, W]` becomes `[N, C, H_out, W_out]`. Along each axis:

        out = (size + padding_before + padding_after - kernel_size) // stride + 1

    `stride` defaults to `kernel_size`, and `ceil_mode` rounds the division up. `padding` takes the forms that
    `Conv2D` does. Padding counts as minus infinity.

    With `return_mask`, the result is a pair: the maxima, and the int32 position of each in its flattened
    image.
    """


@spatial(3)
class MaxPool3D(_MaxPool):
    """The maximum of each window, channel by channel.

    `[N, C, D, H, W]` becomes `[N, C, D_out, H_out, W_out]`. Along each axis:

        out = (size + padding_before + padding_after - kernel_size) // stride + 1

    `stride` defaults to `kernel_size`, and `ceil_mode` rounds the division up. `padding` takes the forms that
    `Conv3D` does. Padding counts as minus infinity.

    With `return_mask`, the result is a pair: the maxima, and the int32 position of each in its flattened
    volume.
    """


class AvgPool1D(_Pool):
    """The mean of each window, channel by channel.

    `[N, C, L]` becomes `[N, C, L_out]`. Along each axis:

        out = (size + padding_before + padding_after - kernel_size) // stride + 1

    `stride` defaults to `kernel_size`, and `ceil_mode` rounds the division up. `padding` takes the forms that
    `Conv1D` does.

    By default (`exclusive`), the divisor counts only the cells inside the input. Otherwise padding counts as
    zeros.
    """

    _rank = 1

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Any = 0,
        exclusive: bool = True,
        ceil_mode: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, "NCL", name)
        self.exclusive = exclusive

    def forward(self, x: Tensor) -> Tensor:
        return self._settings.average(x, self.exclusive)


class _AvgPool(_Pool):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        exclusive: bool = True,
        divisor_override: float | None = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, data_format, name)
        self.exclusive, self.divisor = exclusive, divisor_override

    def forward(self, x: Tensor) -> Tensor:
        return self._settings.average(x, self.exclusive, self.divisor)


@spatial(2)
class AvgPool2D(_AvgPool):
    """The mean of each window, channel by channel.

    `[N, C, H, W]` becomes `[N, C, H_out, W_out]`. Along each axis:

        out = (size + padding_before + padding_after - kernel_size) // stride + 1

    `stride` defaults to `kernel_size`, and `ceil_mode` rounds the division up. `padding` takes the forms that
    `Conv2D` does.

    By default (`exclusive`), the divisor counts only the cells inside the input. Otherwise padding counts as
    zeros. `divisor_override` multiplies that mean by `prod(kernel_size) / divisor_override`.
    """


@spatial(3)
class AvgPool3D(_AvgPool):
    """The mean of each window, channel by channel.

    `[N, C, D, H, W]` becomes `[N, C, D_out, H_out, W_out]`. Along each axis:

        out = (size + padding_before + padding_after - kernel_size) // stride + 1

    `stride` defaults to `kernel_size`, and `ceil_mode` rounds the division up. `padding` takes the forms that
    `Conv3D` does.

    By default (`exclusive`), the divisor counts only the cells inside the input. Otherwise padding counts as
    zeros. `divisor_override` multiplies that mean by `prod(kernel_size) / divisor_override`.
    """


class _LPPool(_Pool):
    def __init__(
        self, norm_type: float, kernel_size: Sizes, stride: Sizes | None = None, padding: Any = 0,
        ceil_mode: bool = False, data_format: str = "NCHW", name: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__(kernel_size, stride, padding, ceil_mode, data_format, name)
        self.norm_type = float(norm_type)

    @public
    def forward(self, x: Tensor) -> Tensor:
        return self._settings.power(x, self.norm_type)

    def extra_repr(self) -> str:
        return f"norm_type={self.norm_type}, {super().extra_repr()}"


@spatial(1)
class LPPool1D(_LPPool):
    """Applies `lp_pool1d`."""


@spatial(2)
class LPPool2D(_LPPool):
    """Applies `lp_pool2d`."""


class _MaxUnPool(_Pool):
    def __init__(
        self, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0, data_format: str = "NCHW",
        output_size: Sizes | None = None, name: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__(kernel_size, stride, padding, False, data_format, name)
        self.output_size = output_size

    @public
    def forward(self, x: Tensor, indices: Tensor, output_size: Sizes | None = None) -> Tensor:
        return unpooled(self._settings, x, indices, self.output_size if output_size is None else output_size)

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}"


@spatial(1)
class MaxUnPool1D(_MaxUnPool):
    """Applies `max_unpool1d`."""


@spatial(2)
class MaxUnPool2D(_MaxUnPool):
    """Applies `max_unpool2d`."""


@spatial(3)
class MaxUnPool3D(_MaxUnPool):
    """Applies `max_unpool3d`."""


LPPool1d, LPPool2d = LPPool1D, LPPool2D
MaxUnpool1d, MaxUnpool2d, MaxUnpool3d = MaxUnPool1D, MaxUnPool2D, MaxUnPool3D
