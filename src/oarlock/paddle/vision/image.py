"""The choice between Pillow's images and OpenCV's arrays."""

from __future__ import annotations

import os
from typing import Any

from oarlock.paddle._core.arguments import choice
from oarlock.paddle.vision._decoders import opencv

_BACKENDS = ("pil", "cv2", "tensor")
_image_backend = "pil"


def set_image_backend(backend: str) -> None:
    """Chooses what data sets and `image_load` give: `pil` for images, or `cv2` for arrays."""
    global _image_backend
    choice("set_image_backend", "backend", backend, _BACKENDS)
    _image_backend = backend


def get_image_backend() -> str:
    """What `set_image_backend` last chose."""
    return _image_backend


def image_load(path: str | os.PathLike[str], backend: str | None = None) -> Any:
    """A PIL image, or with `cv2` what `imread` gives: a BGR array, or None if it cannot read the file."""
    backend = backend or _image_backend
    choice("image_load", "backend", backend, ("pil", "cv2"))
    if backend == "cv2":
        return opencv("image_load").imread(os.fspath(path))
    from PIL import Image

    return Image.open(path)
