"""Where data sets are kept."""

from __future__ import annotations

import os
from pathlib import Path

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.utils._resuming import md5_of
from oarlock.paddle.utils.download import _fetch

__all__ = ["DATA_HOME", "download", "md5file"]

DATA_HOME = os.path.expanduser("~/.cache/paddle/dataset")


def md5file(fname: str | os.PathLike[str]) -> str:
    """A file's MD5 sum, in hexadecimal."""
    return md5_of(fname)


def _cache_path(url: str, module_name: str, save_name: str | None = None) -> Path:
    return Path(DATA_HOME, module_name, save_name or url.rpartition("/")[2])


def download(url: str, module_name: str, md5sum: str | None, save_name: str | None = None) -> str:
    """The path of the URL's file in a folder of `DATA_HOME`. It is downloaded if need be."""
    return _fetch("download", url, _cache_path(url, module_name, save_name), md5sum)


__getattr__ = attribute_reader(__name__)
