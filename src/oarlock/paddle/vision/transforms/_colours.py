"""Random changes of colour."""

from __future__ import annotations

import math
import random
from collections.abc import Callable
from typing import Any, ClassVar

from oarlock.paddle.vision.transforms import _recorded, _tensors, functional as F
from oarlock.paddle.vision.transforms._base import BaseTransform, Compose, Keys
from oarlock.paddle.vision.transforms._ranges import around

__all__ = ["BrightnessTransform", "ColorJitter", "ContrastTransform", "HueTransform", "SaturationTransform"]


class _Jitter(BaseTransform):
    _adjust: ClassVar[Callable[..., Any]]
    _adjust_tensor: ClassVar[Callable[..., Any]]
    _neutral, _limits = 1, (0.0, math.inf)

    def __init__(self, value: Any, keys: Keys = None) -> None:
        super().__init__(keys)
        low, high = around(type(self).__name__, "value", value, self._neutral, *self._limits)
        self.value = None if low == high == self._neutral else [low, high]

    def _apply_image(self, img: Any) -> Any:
        if self.value is None:
            return img
        if _recorded.applies_to(img):
            factor = _recorded.uniform(self.value[0], self.value[1]).astype(_tensors.as_floats(img).dtype)
            return type(self)._adjust_tensor(img, factor)
        return type(self)._adjust(img, random.uniform(*self.value))


class BrightnessTransform(_Jitter):
    """Applies `adjust_brightness`, by a factor within `value` of 1 or in a range."""

    _adjust, _adjust_tensor = F.adjust_brightness, _tensors.brightness


class ContrastTransform(_Jitter):
    """Applies `adjust_contrast`, by a factor within `value` of 1 or in a range."""

    _adjust, _adjust_tensor = F.adjust_contrast, _tensors.contrast


class SaturationTransform(_Jitter):
    """Applies `adjust_saturation`, by a factor within `value` of 1 or in a range."""

    _adjust, _adjust_tensor = F.adjust_saturation, _tensors.saturation


class HueTransform(_Jitter):
    """Applies `adjust_hue`, by a fraction within `value` of 0 or in a range."""

    _adjust, _adjust_tensor = F.adjust_hue, _tensors.hue
    _neutral, _limits = 0, (-0.5, 0.5)


class ColorJitter(BaseTransform):
    """Changes brightness, contrast, saturation and hue, in a random order."""

    def __init__(
        self, brightness: Any = 0, contrast: Any = 0, saturation: Any = 0, hue: Any = 0, keys: Keys = None
    ) -> None:
        super().__init__(keys)
        self.brightness, self.contrast, self.saturation, self.hue = brightness, contrast, saturation, hue
        self._steps()  # so that a bad range is refused now

    def _steps(self) -> list[_Jitter]:
        kinds = BrightnessTransform, ContrastTransform, SaturationTransform, HueTransform
        values = self.brightness, self.contrast, self.saturation, self.hue
        return [kind(value) for kind, value in zip(kinds, values) if value is not None]

    def _apply_image(self, img: Any) -> Any:
        if _recorded.applies_to(img):
            return _recorded.shuffled([step for step in self._steps() if step.value is not None], img)
        random.shuffle(steps := self._steps())
        return Compose(steps)(img)
