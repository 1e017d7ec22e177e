"""The choice between Pillow's images and OpenCV's arrays."""

from __future__ import annotations

import os
from typing import Any

from oarlock.paddle._core.arguments import choice
from oarlock.paddle._core.image_backend import get_image_backend, set_image_backend
from oarlock.paddle.vision._decoders import opencv

__all__ = ["get_image_backend", "image_load", "set_image_backend"]


def image_load(path: str | os.PathLike[str], backend: str | None = None) -> Any:
    """A PIL image, or with `cv2` what `imread` gives: a BGR array, or None if it cannot read the file."""
    backend = backend or get_image_backend()
    choice("image_load", "backend", backend, ("pil", "cv2"))
    if backend == "cv2":
        return opencv("image_load").imread(os.fspath(path))
    from PIL import Image

    return Image.open(path)
