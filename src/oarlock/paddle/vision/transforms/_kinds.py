"""Telling the three kinds of image apart, and reading sizes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from oarlock.paddle._core.arguments import integers
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.vision.transforms import _arrays, _images, _tensors

Size = int | Sequence[int]


def kind_of(name: str, img: Any) -> Any:
    """The module that has the transforms for this image."""
    if isinstance(img, Image.Image):
        return _images
    if isinstance(img, np.ndarray) and img.ndim in (2, 3):
        return _arrays
    if isinstance(img, Tensor) and img.ndim >= 2:
        return _tensors
    shape = f" of shape {list(img.shape)}" if hasattr(img, "shape") else ""
    raise TypeError(
        f"{name}: needs a PIL image, a Tensor or an array of 2 or 3 axes, not {type(img).__name__}{shape}"
    )


def size_of(name: str, img: Any) -> tuple[int, int]:
    """The height and width."""
    height, width = kind_of(name, img).size_of(img)
    return height, width


def sides(name: str, size: Size) -> tuple[int, int]:
    """A height and width, from one number or two."""
    found = integers(name, "size", size)
    if len(found) not in (1, 2) or min(found) < 1:
        raise ValueError(f"{name}: size must be one or two positive integers, not {size!r}")
    return found[0], found[-1]
