"""The kind of image that data sets give. A data loader passes it on to its workers."""

from oarlock.paddle._core.arguments import choice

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
