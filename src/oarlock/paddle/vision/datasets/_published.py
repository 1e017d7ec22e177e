"""What the published data sets share: finding their files, and the form of their samples."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from PIL import Image

from oarlock.formats.files import FormatError, MissingFileError
from oarlock.paddle._arguments import choice
from oarlock.paddle._dtypes import get_default_dtype
from oarlock.paddle.dataset.common import cache_path
from oarlock.paddle.io import Dataset
from oarlock.paddle.utils.download import ARCHIVE_ERRORS, FilePath, fetch
from oarlock.paddle.vision.image import get_image_backend

Transform = Callable[[Any], Any] | None


class Published(Dataset[tuple[Any, Any]]):
    """Pairs of an image and a label. The backend `pil` gives images, and `cv2` arrays of floats."""

    NAME: str  # of its folder in the cache

    def __init__(
        self, mode: str, modes: Sequence[str], transform: Transform, download: bool, backend: str | None
    ) -> None:
        self.mode, self.transform, self.backend = mode.lower(), transform, backend or get_image_backend()
        self.dtype, self._download = get_default_dtype(), download
        choice(type(self).__name__, "mode", self.mode, modes)
        choice(type(self).__name__, "backend", self.backend, ("pil", "cv2"))

    def _locate(self, path: FilePath | None, url: str, md5sum: str) -> str:
        """The given file, or else the cache's copy, which is downloaded if that is allowed."""
        cached = cache_path(url, self.NAME)
        if path is not None and os.path.exists(path):
            return os.fspath(path)
        if self._download:
            return fetch(type(self).__name__, url, cached, md5sum)
        if path is None and cached.exists():
            return str(cached)
        raise MissingFileError(f"{type(self).__name__}: {path or cached} does not exist, and download is off")

    @contextlib.contextmanager
    def _reading(self, path: FilePath) -> Iterator[None]:
        try:
            yield
        except (ValueError, LookupError, OSError, *ARCHIVE_ERRORS) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise FormatError(f"{type(self).__name__}: cannot read {path}: {cause}") from None

    def _presented(self, image: Any) -> Any:
        """An image or array, in the backend's form and transformed."""
        if self.backend == "cv2":
            image = np.array(image)
        elif isinstance(image, np.ndarray):
            image = Image.fromarray(image.astype(np.uint8))
        if self.transform is not None:
            image = self.transform(image)
        return image.astype(self.dtype) if self.backend == "cv2" else image
