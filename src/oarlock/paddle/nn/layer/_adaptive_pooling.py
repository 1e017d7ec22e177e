"""Layers that pool to a given size."""

from __future__ import annotations

from typing import Any

from oarlock.paddle._core.publish import public
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn import functional as F
from oarlock.paddle.nn.functional._arguments import Sizes
from oarlock.paddle.nn.layer.layers import Layer

__all__ = [
    "AdaptiveAvgPool1D", "AdaptiveAvgPool1d", "AdaptiveAvgPool2D", "AdaptiveAvgPool2d", "AdaptiveAvgPool3D",
    "AdaptiveAvgPool3d", "AdaptiveMaxPool1D", "AdaptiveMaxPool1d", "AdaptiveMaxPool2D", "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3D", "AdaptiveMaxPool3d", "FractionalMaxPool2D", "FractionalMaxPool3D",
]  # fmt: skip


class _AdaptivePool(Layer):
    def __init__(self, output_size: Any, name: str | None = None) -> None:
        super().__init__()
        self.output_size, self._name = output_size, name

    @property
    def _output_size(self) -> Any:
        return self.output_size  # model libraries subclass these layers and read that name

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}"


class AdaptiveAvgPool1D(_AdaptivePool):
    """Averages signals of any size into `output_size` bins. A size of 1 is global average pooling.

    `[N, C, L]` becomes `[N, C, output_size]`. Along an axis, bin `i` of `n` runs from `floor(i * size / n)`
    up to `ceil((i + 1) * size / n)`, so bins may overlap.
    """

    def forward(self, input: Tensor) -> Tensor:
        return F.adaptive_avg_pool1d(input, self.output_size)


class AdaptiveAvgPool2D(_AdaptivePool):
    """Averages images of any size into `output_size` bins. A size of 1 is global average pooling.

    `[N, C, H, W]` becomes `[N, C, *output_size]`. Along an axis, bin `i` of `n` runs from
    `floor(i * size / n)` up to `ceil((i + 1) * size / n)`, so bins may overlap. One integer stands for every
    axis, and None in a list keeps that axis.
    """

    def __init__(self, output_size: Any, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__(output_size, name)
        self._data_format = data_format

    @public
    def forward(self, x: Tensor) -> Tensor:
        return F.adaptive_avg_pool2d(x, self.output_size, self._data_format)


class AdaptiveAvgPool3D(_AdaptivePool):
    """Averages volumes of any size into `output_size` bins. A size of 1 is global average pooling.

    `[N, C, D, H, W]` becomes `[N, C, *output_size]`. Along an axis, bin `i` of `n` runs from
    `floor(i * size / n)` up to `ceil((i + 1) * size / n)`, so bins may overlap. One integer stands for every
    axis, and None in a list keeps that axis.
    """

    def __init__(self, output_size: Any, data_format: str = "NCDHW", name: str | None = None) -> None:
        super().__init__(output_size, name)
        self._data_format = data_format

    @public
    def forward(self, x: Tensor) -> Tensor:
        return F.adaptive_avg_pool3d(x, self.output_size, self._data_format)


class _AdaptiveMaxPool(_AdaptivePool):
    @public
    def __init__(self, output_size: Any, return_mask: bool = False, name: str | None = None) -> None:
        super().__init__(output_size, name)
        self.return_mask = return_mask

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, return_mask={self.return_mask}"


class AdaptiveMaxPool1D(_AdaptiveMaxPool):
    """The maxima of `output_size` bins that cover signals of any size.

    `[N, C, L]` becomes `[N, C, output_size]`. Along an axis, bin `i` of `n` runs from `floor(i * size / n)`
    up to `ceil((i + 1) * size / n)`, so bins may overlap.

    With `return_mask`, the result is a pair: the maxima, and the int32 position of each in its signal.
    """

    def forward(self, input: Tensor) -> Any:
        return F.adaptive_max_pool1d(input, self.output_size, self.return_mask)


class AdaptiveMaxPool2D(_AdaptiveMaxPool):
    """The maxima of `output_size` bins that cover images of any size.

    `[N, C, H, W]` becomes `[N, C, *output_size]`. Along an axis, bin `i` of `n` runs from
    `floor(i * size / n)` up to `ceil((i + 1) * size / n)`, so bins may overlap. One integer stands for every
    axis, and None in a list keeps that axis.

    With `return_mask`, the result is a pair: the maxima, and the int32 position of each in its flattened
    image.
    """

    @public
    def forward(self, x: Tensor) -> Any:
        return F.adaptive_max_pool2d(x, self.output_size, self.return_mask)


class AdaptiveMaxPool3D(_AdaptiveMaxPool):
    """The maxima of `output_size` bins that cover volumes of any size.

    `[N, C, D, H, W]` becomes `[N, C, *output_size]`. Along an axis, bin `i` of `n` runs from
    `floor(i * size / n)` up to `ceil((i + 1) * size / n)`, so bins may overlap. One integer stands for every
    axis, and None in a list keeps that axis.

    With `return_mask`, the result is a pair: the maxima, and the int32 position of each in its flattened
    volume.
    """

    @public
    def forward(self, x: Tensor) -> Any:
        return F.adaptive_max_pool3d(x, self.output_size, self.return_mask)


class _FractionalMaxPool(_AdaptiveMaxPool):
    def __init__(
        self,
        output_size: Any,
        kernel_size: Sizes | None = None,
        random_u: float | None = None,
        return_mask: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(output_size, return_mask, name)
        self._kernel_size, self._random_u = kernel_size, random_u


class FractionalMaxPool2D(_FractionalMaxPool):
    """Applies `fractional_max_pool2d`."""

    def forward(self, x: Tensor) -> Any:
        return F.fractional_max_pool2d(
            x, self.output_size, self._kernel_size, self._random_u, self.return_mask
        )


class FractionalMaxPool3D(_FractionalMaxPool):
    """Applies `fractional_max_pool3d`."""

    def forward(self, x: Tensor) -> Any:
        return F.fractional_max_pool3d(
            x, self.output_size, self._kernel_size, self._random_u, self.return_mask
        )


AdaptiveAvgPool1d, AdaptiveAvgPool2d, AdaptiveAvgPool3d = (
    AdaptiveAvgPool1D, AdaptiveAvgPool2D, AdaptiveAvgPool3D
)  # fmt: skip
AdaptiveMaxPool1d, AdaptiveMaxPool2d, AdaptiveMaxPool3d = (
    AdaptiveMaxPool1D, AdaptiveMaxPool2D, AdaptiveMaxPool3D
)  # fmt: skip
