"""All the classes of transforms. Those defined here crop, flip, warp or erase at random.

They draw from `random` and `np.random` in Paddle's order, so that a seeded program gets Paddle's images.
For a tensor in a program or an export, `_recorded` takes their place.
"""

from __future__ import annotations

import math
import random
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._place import at
from oarlock.paddle.tensor.creation import assign
from oarlock.paddle.tensor.random import randn
from oarlock.paddle.vision.transforms import _base, _colours, _recorded, functional as F
from oarlock.paddle.vision.transforms._base import *  # noqa: F403
from oarlock.paddle.vision.transforms._base import BaseTransform, Keys
from oarlock.paddle.vision.transforms._colours import *  # noqa: F403
from oarlock.paddle.vision.transforms._geometry import Pair
from oarlock.paddle.vision.transforms._kinds import Size, sides, size_of
from oarlock.paddle.vision.transforms._ranges import around, ordered, probability

__all__ = [
    "RandomAffine", "RandomCrop", "RandomErasing", "RandomHorizontalFlip", "RandomPerspective",
    "RandomResizedCrop", "RandomRotation", "RandomVerticalFlip",
]  # fmt: skip
__all__ += _base.__all__
__all__ += _colours.__all__


def _get_image_size(img: Any) -> tuple[int, int]:
    """The width and height."""
    return size_of("_get_image_size", img)[::-1]


def _rectangles(area: int, scale: Any, ratio: Any) -> Iterator[tuple[int, int]]:
    """Tries at two sides, which cover a fraction `scale` of the area and are in the `ratio`."""
    for _ in range(_recorded.TRIES):
        covered, aspect = area * np.random.uniform(*scale), math.exp(np.random.uniform(*np.log(ratio)))
        yield round(math.sqrt(covered * aspect)), round(math.sqrt(covered / aspect))


class _Sometimes(BaseTransform):
    def __init__(self, prob: float = 0.5, keys: Keys = None) -> None:
        super().__init__(keys)
        self.prob = probability(type(self).__name__, "prob", prob)

    def _apply_image(self, img: Any) -> Any:
        if _recorded.applies_to(img):
            return _recorded.sometimes(self.prob, self._changed(img), img)
        return self._changed(img) if random.random() < self.prob else img

    def _changed(self, img: Any) -> Any:
        raise NotImplementedError


class RandomHorizontalFlip(_Sometimes):
    """Swaps left and right, with probability `prob`."""

    def _changed(self, img: Any) -> Any:
        return F.hflip(img)


class RandomVerticalFlip(_Sometimes):
    """Swaps top and bottom, with probability `prob`."""

    def _changed(self, img: Any) -> Any:
        return F.vflip(img)


class RandomCrop(BaseTransform):
    """Pads, and crops anywhere. `pad_if_needed` adds what a side lacks to both of its ends."""

    def __init__(
        self,
        size: Size,
        padding: Size | None = None,
        pad_if_needed: bool = False,
        fill: Any = 0,
        padding_mode: str = "constant",
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.size, self.padding, self.pad_if_needed = sides("RandomCrop", size), padding, pad_if_needed
        self.fill, self.padding_mode = fill, padding_mode

    def _sides_above(self, img: Any, size: Sequence[int]) -> tuple[int, int]:
        rows, columns = found = size_of("RandomCrop", img)
        if any(isinstance(side, int) and side < wanted for side, wanted in zip(found, size)):
            raise ValueError(f"RandomCrop: cannot crop {size[0]} by {size[1]} from {rows} by {columns}")
        return found

    def _get_param(self, img: Any, output_size: Sequence[int]) -> tuple[int, int, int, int]:
        (rows, columns), (height, width) = self._sides_above(img, output_size), output_size
        if (height, width) == (rows, columns):
            return 0, 0, height, width
        return random.randint(0, rows - height), random.randint(0, columns - width), height, width

    def _apply_image(self, img: Any) -> Any:
        if self.padding is not None:
            img = F.pad(img, self.padding, self.fill, self.padding_mode)
        if self.pad_if_needed:
            down, across = (max(wanted - n, 0) for wanted, n in zip(self.size, size_of("RandomCrop", img)))
            img = F.pad(img, (across, down), self.fill, self.padding_mode) if down or across else img
        if _recorded.applies_to(img):
            self._sides_above(img, self.size)
            return _recorded.crop(img, self.size)
        return F.crop(img, *self._get_param(img, self.size))


class RandomResizedCrop(BaseTransform):
    """Crops a fraction `scale` of the area, with width over height in `ratio`, and resizes that to `size`."""

    def __init__(
        self,
        size: Size,
        scale: Pair = (0.08, 1.0),
        ratio: Pair = (3 / 4, 4 / 3),
        interpolation: str = "bilinear",
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.size, self.interpolation = sides("RandomResizedCrop", size), interpolation
        self.scale = ordered("RandomResizedCrop", "scale", scale, 0)
        self.ratio = ordered("RandomResizedCrop", "ratio", ratio, 0)

    def _dynamic_get_param(self, image: Any) -> tuple[int, int, int, int]:
        rows, columns = size_of("RandomResizedCrop", image)
        for width, height in _rectangles(rows * columns, self.scale, self.ratio):
            if 0 < height <= rows and 0 < width <= columns:
                return random.randint(0, rows - height), random.randint(0, columns - width), height, width
        # Failing that, as much of the middle as the ratio allows.
        height, width = min(rows, round(columns / self.ratio[0])), min(columns, round(rows * self.ratio[1]))
        return (rows - height) // 2, (columns - width) // 2, height, width

    def _apply_image(self, img: Any) -> Any:
        if _recorded.applies_to(img):
            return _recorded.resized_crop(img, self.size, self.scale, self.ratio, self.interpolation)
        return F.resize(F.crop(img, *self._dynamic_get_param(img)), self.size, self.interpolation)


class RandomRotation(BaseTransform):
    """Applies `rotate`, by an angle within `degrees` of 0 or in a range."""

    def __init__(
        self,
        degrees: float | Pair,
        interpolation: str = "nearest",
        expand: bool = False,
        center: Pair | None = None,
        fill: Any = 0,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.degrees = around("RandomRotation", "degrees", degrees)
        self.interpolation, self.expand, self.center, self.fill = interpolation, expand, center, fill

    def _apply_image(self, img: Any) -> Any:
        if _recorded.applies_to(img):
            return _recorded.rotate(
                img, self.degrees, self.expand, self.center, self.interpolation, self.fill
            )
        return F.rotate(
            img, random.uniform(*self.degrees), self.interpolation, self.expand, self.center, self.fill
        )


class RandomAffine(BaseTransform):
    """Applies `affine`. `translate` is in widths and heights, and `shear` has a range for x or for both."""

    def __init__(
        self,
        degrees: float | Pair,
        translate: Pair | None = None,
        scale: Pair | None = None,
        shear: Any = None,
        interpolation: str = "nearest",
        fill: Any = 0,
        center: Pair | None = None,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.degrees = around("RandomAffine", "degrees", degrees)
        if translate is not None:
            ordered("RandomAffine", "translate", sorted(translate), 0, 1)
        self.translate = translate
        self.scale = None if scale is None else ordered("RandomAffine", "scale", scale, 0)
        ranges = [] if shear is None else [shear[:2], shear[2:]] if np.size(shear) == 4 else [shear]
        self.shear = [end for one in ranges for end in around("RandomAffine", "shear", one)]
        self.interpolation, self.fill, self.center = interpolation, 0 if fill is None else fill, center

    def _apply_image(self, img: Any) -> Any:
        if _recorded.applies_to(img):
            ranges = self.degrees, self.translate, self.scale, self.shear
            return _recorded.affine(img, *ranges, self.center, self.interpolation, self.fill)
        angle, move = random.uniform(*self.degrees), [0, 0]
        if self.translate is not None:
            reaches = np.multiply(self.translate, size_of("RandomAffine", img)[::-1])
            move = [int(random.uniform(-reach, reach)) for reach in reaches]
        scale = 1 if self.scale is None else random.uniform(*self.scale)
        shear = [*map(random.uniform, self.shear[::2], self.shear[1::2]), 0, 0][:2]
        return F.affine(img, angle, move, scale, shear, self.interpolation, self.fill, self.center)


class RandomPerspective(_Sometimes):
    """With probability `prob`, pulls each corner in by up to `distortion_scale` of the way to the middle."""

    def __init__(
        self,
        prob: float = 0.5,
        distortion_scale: float = 0.5,
        interpolation: str = "nearest",
        fill: Any = 0,
        keys: Keys = None,
    ) -> None:
        super().__init__(prob, keys)
        self.distortion_scale = probability("RandomPerspective", "distortion_scale", distortion_scale)
        self.interpolation, self.fill = interpolation, fill

    def get_params(self, width: int, height: int, distortion_scale: float) -> tuple[Any, Any]:
        """The corners, clockwise from the top left, and random places for them."""

        def place(side: int, far: int) -> int:
            reach = int(distortion_scale * (side // 2)) + 1
            return int(random.uniform(side - reach, side) if far else random.uniform(0, reach))

        corners = (0, 0), (1, 0), (1, 1), (0, 1)
        starts = [[x * (width - 1), y * (height - 1)] for x, y in corners]
        return starts, [[place(width, x), place(height, y)] for x, y in corners]

    def _changed(self, img: Any) -> Any:
        if _recorded.applies_to(img):
            return _recorded.perspective(img, self.distortion_scale, self.interpolation, self.fill)
        height, width = size_of("RandomPerspective", img)
        starts, ends = self.get_params(width, height, self.distortion_scale)
        return F.perspective(img, starts, ends, self.interpolation, self.fill)


class RandomErasing(_Sometimes):
    """With probability `prob`, overwrites a fraction `scale` of the area, with height over width in `ratio`.

    `value` is a number, one for each channel, or "random" for noise.
    """

    def __init__(
        self,
        prob: float = 0.5,
        scale: Pair = (0.02, 0.33),
        ratio: Pair = (0.3, 3.3),
        value: Any = 0,
        inplace: bool = False,
        keys: Keys = None,
    ) -> None:
        super().__init__(prob, keys)
        if isinstance(value, str) and value != "random":
            raise ValueError(f"RandomErasing: value must be numbers or 'random', not {value!r}")
        self.scale = ordered("RandomErasing", "scale", scale, 0, 1)
        self.ratio = ordered("RandomErasing", "ratio", ratio, 0)
        self.value, self.inplace = value, inplace

    def _patch(self, img: Any, height: int, width: int) -> Any:
        is_tensor = F._is_tensor_image(img)
        channels = img.shape[-3] if is_tensor else np.atleast_3d(img).shape[2]
        if isinstance(self.value, str):
            if is_tensor:
                with at(img.place):
                    return randn([channels, height, width]).astype(img.dtype)
            return np.random.normal(size=(height, width, channels)) * 255
        if np.size(self.value) not in (1, channels):
            raise ValueError(f"RandomErasing: value {self.value} does not fit {channels} channels")
        return np.reshape(self.value, (-1, 1, 1) if is_tensor else (1, 1, -1))

    def _apply_image(self, img: Any) -> Any:
        result = super()._apply_image(img)
        return assign(result, img) if self.inplace and _recorded.applies_to(img) else result

    def _changed(self, img: Any) -> Any:
        rows, columns = size_of("RandomErasing", img)
        if _recorded.applies_to(img):
            return _recorded.erase(img, self.scale, self.ratio, self._patch(img, rows, columns))
        for height, width in _rectangles(rows * columns, self.scale, self.ratio):
            if height < rows and width < columns:
                patch = self._patch(img, height, width)
                top, left = np.random.randint(rows - height + 1), np.random.randint(columns - width + 1)
                return F.erase(img, top, left, height, width, patch, self.inplace)
        return img


__getattr__ = attribute_reader(__name__)
