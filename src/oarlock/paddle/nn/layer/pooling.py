"""Pooling layers."""

from __future__ import annotations

import functools
from typing import Any

from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn import functional as F
from oarlock.paddle.nn.functional._arguments import Sizes
from oarlock.paddle.nn.functional.pooling import Pooling
from oarlock.paddle.nn.layer.layers import Configured, Layer

__all__ = [
    "AdaptiveAvgPool1D", "AdaptiveAvgPool2D", "AdaptiveMaxPool1D", "AdaptiveMaxPool2D", "AvgPool1D",
    "AvgPool2D", "MaxPool1D", "MaxPool2D",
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
    """Applies `max_pool1d`."""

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


class MaxPool2D(_Pool):
    """Applies `max_pool2d`."""

    _rank = 2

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


class AvgPool1D(_Pool):
    """Applies `avg_pool1d`."""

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


class AvgPool2D(_Pool):
    """Applies `avg_pool2d`."""

    _rank = 2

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


class _AdaptivePool(Layer):
    def __init__(self, output_size: Any, name: str | None = None) -> None:
        super().__init__()
        self.output_size, self._name = output_size, name

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}"


class AdaptiveAvgPool1D(_AdaptivePool):
    """Applies `adaptive_avg_pool1d`."""

    def forward(self, input: Tensor) -> Tensor:
        return F.adaptive_avg_pool1d(input, self.output_size)


class AdaptiveAvgPool2D(_AdaptivePool):
    """Applies `adaptive_avg_pool2d`."""

    def __init__(self, output_size: Any, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__(output_size, name)
        self._data_format = data_format

    @property
    def _output_size(self) -> Any:
        return self.output_size  # model libraries subclass this layer and read that name

    def forward(self, x: Tensor) -> Tensor:
        return F.adaptive_avg_pool2d(x, self.output_size, self._data_format)


class _AdaptiveMaxPool(_AdaptivePool):
    def __init__(self, output_size: Any, return_mask: bool = False, name: str | None = None) -> None:
        super().__init__(output_size, name)
        self.return_mask = return_mask

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, return_mask={self.return_mask}"


class AdaptiveMaxPool1D(_AdaptiveMaxPool):
    """Applies `adaptive_max_pool1d`."""

    def forward(self, input: Tensor) -> Any:
        return F.adaptive_max_pool1d(input, self.output_size, self.return_mask)


class AdaptiveMaxPool2D(_AdaptiveMaxPool):
    """Applies `adaptive_max_pool2d`."""

    def forward(self, x: Tensor) -> Any:
        return F.adaptive_max_pool2d(x, self.output_size, self.return_mask)
