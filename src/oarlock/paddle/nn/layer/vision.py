"""Shuffles and patches as layers."""

from __future__ import annotations

from oarlock.paddle._core.publish import public
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn import functional as F
from oarlock.paddle.nn.functional._arguments import Sizes, is_channels_last
from oarlock.paddle.nn.layer.layers import Layer

__all__ = ["ChannelShuffle", "Fold", "PixelShuffle", "PixelUnshuffle", "Unfold"]


class _Shuffle(Layer):
    def __init__(self, data_format: str, name: str | None) -> None:
        super().__init__()
        is_channels_last(type(self).__name__, data_format, 2)
        self._data_format, self._name = data_format, name

    def extra_repr(self) -> str:
        return "" if self._data_format == "NCHW" else f", data_format={self._data_format}"


class PixelShuffle(_Shuffle):
    """Trades channels for pixels: `[N, C * r * r, H, W]` becomes `[N, C, H * r, W * r]`.

    With `r` for `upscale_factor`:

        y[n, c, h * r + i, w * r + j] = x[n, (c * r + i) * r + j, h, w]
    """

    def __init__(self, upscale_factor: int, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__(data_format, name)
        self._upscale_factor = upscale_factor

    def forward(self, x: Tensor) -> Tensor:
        return F.pixel_shuffle(x, self._upscale_factor, self._data_format)

    def extra_repr(self) -> str:
        return f"upscale_factor={self._upscale_factor}{super().extra_repr()}"


class PixelUnshuffle(_Shuffle):
    """Applies `pixel_unshuffle`."""

    def __init__(self, downscale_factor: int, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__(data_format, name)
        self._downscale_factor = downscale_factor

    def forward(self, x: Tensor) -> Tensor:
        return F.pixel_unshuffle(x, self._downscale_factor, self._data_format)

    def extra_repr(self) -> str:
        return f"downscale_factor={self._downscale_factor}{super().extra_repr()}"


class ChannelShuffle(_Shuffle):
    """Applies `channel_shuffle`."""

    def __init__(self, groups: int, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__(data_format, name)
        self._groups = groups

    def forward(self, x: Tensor) -> Tensor:
        return F.channel_shuffle(x, self._groups, self._data_format)

    def extra_repr(self) -> str:
        return f"groups={self._groups}{super().extra_repr()}"


class _Patches(Layer):
    def __init__(
        self,
        kernel_sizes: Sizes,
        dilations: Sizes = 1,
        paddings: Sizes = 0,
        strides: Sizes = 1,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.kernel_sizes, self.dilations, self.paddings = kernel_sizes, dilations, paddings
        self.strides, self.name = strides, name

    def extra_repr(self) -> str:
        return (
            f"kernel_size={self.kernel_sizes}, dilation={self.dilations}, padding={self.paddings},"
            f" stride={self.strides}"
        )


class Unfold(_Patches):
    """Applies `unfold`."""

    def forward(self, input: Tensor) -> Tensor:
        return F.unfold(input, self.kernel_sizes, self.strides, self.paddings, self.dilations)


class Fold(_Patches):
    """Applies `fold`."""

    @public
    def __init__(
        self,
        output_sizes: Sizes,
        kernel_sizes: Sizes,
        dilations: Sizes = 1,
        paddings: Sizes = 0,
        strides: Sizes = 1,
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_sizes, dilations, paddings, strides, name)
        self.output_sizes = output_sizes

    def forward(self, input: Tensor) -> Tensor:
        return F.fold(
            input, self.output_sizes, self.kernel_sizes, self.strides, self.paddings, self.dilations
        )
