"""Models, transforms, data sets and operators for images. Each part loads on first use."""

from typing import Any

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.vision.image import get_image_backend, image_load, set_image_backend

__all__ = ["get_image_backend", "image_load", "set_image_backend"]

_submodule = attribute_reader(__name__)


def __getattr__(name: str) -> Any:
    """A submodule, or a public name of one."""
    try:
        return _submodule(name)
    except AttributeError:
        for part in map(_submodule, () if name.startswith("_") else ("transforms", "datasets", "models")):
            if name in part.__all__:
                return getattr(part, name)
        raise
