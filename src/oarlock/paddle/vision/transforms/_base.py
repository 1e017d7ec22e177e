"""The base of transforms, their composition, and those that draw nothing."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oarlock.paddle.vision.transforms import functional as F
from oarlock.paddle.vision.transforms._kinds import Size, sides

__all__ = [
    "BaseTransform", "CenterCrop", "Compose", "Grayscale", "Normalize", "Pad", "Resize", "ToTensor",
    "Transpose",
]  # fmt: skip

Keys = Sequence[str] | None


class Compose:
    """Applies the transforms in turn."""

    def __init__(self, transforms: Sequence[Callable[[Any], Any]]) -> None:
        self.transforms = transforms

    def __call__(self, data: Any) -> Any:
        for transform in self.transforms:
            data = transform(data)
        return data

    def __repr__(self) -> str:
        return "\n".join([f"{type(self).__name__}(", *(f"    {one}" for one in self.transforms), ")"])


class BaseTransform:
    """Takes an input or a tuple of them. `keys` says what each is, and the rest pass through.

    A subclass defines `_apply_KEY` for each key. They share `self.params`, which `_get_params` draws.
    """

    def __init__(self, keys: Keys = None) -> None:
        self.keys = ("image",) if keys is None else keys
        self.params: Any = None
        for key in self.keys:
            if not hasattr(self, f"_apply_{key}"):
                raise NotImplementedError(
                    f"{type(self).__name__}: keys has {key!r}, but there is no _apply_{key}"
                )

    def __call__(self, inputs: Any) -> Any:
        inputs = inputs if isinstance(inputs, tuple) else (inputs,)
        self.params = self._get_params(inputs)
        outputs = [getattr(self, f"_apply_{key}")(item) for key, item in zip(self.keys, inputs)]
        outputs += inputs[len(outputs) :]
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _get_params(self, inputs: tuple[Any, ...]) -> Any:
        return None

    def _refuse(self, item: Any) -> Any:
        raise NotImplementedError(
            f"{type(self).__name__}: does not define _apply_KEY for each of {self.keys}"
        )

    _apply_boxes = _apply_coords = _apply_mask = _refuse

    def _apply_image(self, img: Any) -> Any:
        return self._refuse(img)


class ToTensor(BaseTransform):
    """Turns a PIL image or an `[H, W, C]` array into a `[C, H, W]` tensor, unless `data_format` is "HWC".

    Bytes are divided by 255, into float32. Other dtypes keep their values.
    """

    def __init__(self, data_format: str = "CHW", keys: Keys = None) -> None:
        super().__init__(keys)
        self.data_format = data_format

    def _apply_image(self, img: Any) -> Any:
        return F.to_tensor(img, self.data_format)


class Transpose(BaseTransform):
    """Reorders the axes, by default to put channels first. A PIL image gives an array."""

    def __init__(self, order: Sequence[int] = (2, 0, 1), keys: Keys = None) -> None:
        super().__init__(keys)
        self.order = order

    def _apply_image(self, img: Any) -> Any:
        return (img if F._is_tensor_image(img) else np.atleast_3d(img)).transpose(self.order)


class Normalize(BaseTransform):
    """`(image - mean) / std`, with a mean and a deviation for each channel.

    They are in the image's own units: nothing is divided by 255 here. `data_format` says where the channels
    are, so an array or a PIL image that is still `[H, W, C]` needs "HWC". As in Paddle, one number stands for
    three channels, so a grey image gets three.
    """

    def __init__(
        self,
        mean: Any = 0.0,
        std: Any = 1.0,
        data_format: str = "CHW",
        to_rgb: bool = False,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.mean, self.std = ([given] * 3 if np.isscalar(given) else given for given in (mean, std))
        self.data_format, self.to_rgb = data_format, to_rgb

    def _apply_image(self, img: Any) -> Any:
        return F.normalize(img, self.mean, self.std, self.data_format, self.to_rgb)


class Resize(BaseTransform):
    """Resamples an image to `size`, which is `(height, width)`.

    One number is the length of the shorter side, and the other side keeps its proportion, rounded down.
    """

    def __init__(self, size: Size, interpolation: str = "bilinear", keys: Keys = None) -> None:
        super().__init__(keys)
        sides("Resize", size)
        self.size, self.interpolation = size, interpolation

    def _apply_image(self, img: Any) -> Any:
        return F.resize(img, self.size, self.interpolation)


class CenterCrop(BaseTransform):
    """Applies `center_crop`."""

    def __init__(self, size: Size, keys: Keys = None) -> None:
        super().__init__(keys)
        self.size = sides("CenterCrop", size)

    def _apply_image(self, img: Any) -> Any:
        return F.center_crop(img, self.size)


class Pad(BaseTransform):
    """Applies `pad`."""

    def __init__(
        self, padding: Size, fill: Any = 0, padding_mode: str = "constant", keys: Keys = None
    ) -> None:
        super().__init__(keys)
        self.padding, self.fill, self.padding_mode = padding, fill, padding_mode

    def _apply_image(self, img: Any) -> Any:
        return F.pad(img, self.padding, self.fill, self.padding_mode)


class Grayscale(BaseTransform):
    """Applies `to_grayscale`."""

    def __init__(self, num_output_channels: int = 1, keys: Keys = None) -> None:
        super().__init__(keys)
        self.num_output_channels = num_output_channels

    def _apply_image(self, img: Any) -> Any:
        return F.to_grayscale(img, self.num_output_channels)
