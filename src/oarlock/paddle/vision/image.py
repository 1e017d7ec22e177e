"""The choice between Pillow's images and OpenCV's arrays."""

from __future__ import annotations

import importlib
import os
from typing import Any

from oarlock.paddle._arguments import choice

_BACKENDS = ("pil", "cv2", "tensor")
_image_backend = "pil"


def opencv(caller: str) -> Any:
    """The module `cv2`, which Oarlock does not depend on."""
    try:
        return importlib.import_module("cv2")
    except ImportError as error:
        raise ImportError(
            f"{caller}: needs OpenCV to give Paddle's pixels for an array ({error});"
            " install opencv-python-headless, or use PIL images"
        ) from error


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
