"""What the published data sets share: finding their files, and the form of their samples."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image

from oarlock.formats.files import MissingFileError
from oarlock.paddle._core.arguments import choice
from oarlock.paddle._core.dtypes import get_default_dtype
from oarlock.paddle.dataset.common import _cache_path
from oarlock.paddle.io import Dataset
from oarlock.paddle.utils._archives import FilePath, refusing
from oarlock.paddle.utils.download import _fetch
from oarlock.paddle.vision.image import get_image_backend

Transform = Callable[[Any], Any] | None

MOST_BYTES = 1 << 30  # of a file that is read into memory; CIFAR-100's has 155 MB


def require_small(size: int) -> None:
    if size > MOST_BYTES:
        raise ValueError(f"it holds {size} bytes, and the limit is {MOST_BYTES}")


class Published(Dataset[tuple[Any, Any]]):
    """Pairs of an image and a label. The backend `pil` gives images, and `cv2` arrays of floats."""

    _folder: str  # in the cache

    def __init__(
        self, mode: str, modes: Sequence[str], transform: Transform, download: bool, backend: str | None
    ) -> None:
        self.mode, self.transform, self.backend = mode.lower(), transform, backend or get_image_backend()
        self.dtype, self._download = get_default_dtype(), download
        choice(type(self).__name__, "mode", self.mode, modes)
        choice(type(self).__name__, "backend", self.backend, ("pil", "cv2"))

    def _locate(self, path: FilePath | None, url: str, md5sum: str) -> str:
        """The given file, or else the cache's copy, which is downloaded if that is allowed."""
        name, cached = type(self).__name__, _cache_path(url, self._folder)
        if not path and self._download:
            return _fetch(name, url, cached, md5sum)
        if not os.path.exists(path or cached):
            remark = "" if path else ", and download is off"
            raise MissingFileError(f"{name}: {path or cached} does not exist{remark}")
        return os.fspath(path or cached)

    def _reading(self, path: FilePath) -> contextlib.AbstractContextManager[None]:
        return refusing(f"{type(self).__name__}: cannot read {path}")

    def _presented(self, image: Any) -> Any:
        """An image or array, in the backend's form and transformed."""
        if self.backend == "cv2":
            image = np.array(image)
        elif isinstance(image, np.ndarray):
            image = Image.fromarray(image.astype(np.uint8))
        if self.transform is not None:
            image = self.transform(image)
        return image.astype(self.dtype) if self.backend == "cv2" else image
