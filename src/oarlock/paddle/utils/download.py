"""Fetching files into Paddle's cache folders."""

from __future__ import annotations

import hashlib
import http.client
import os
import shutil
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Iterable
from pathlib import Path

from oarlock.formats.files import replacing
from oarlock.formats.scratch import locked
from oarlock.paddle._core.arguments import choice
from oarlock.paddle.utils._archives import FilePath, extract, is_archive

__all__ = ["get_weights_path_from_url"]

WEIGHTS_HOME = os.path.expanduser("~/.cache/paddle/hapi/weights")
DOWNLOAD_RETRY_LIMIT = 3
_SECONDS_OF_SILENCE = 60
_SECONDS_BETWEEN_TRIES = 1


def is_url(path: str) -> bool:
    """Whether it is an HTTP or HTTPS address."""
    return path.startswith(("http://", "https://"))


def _md5_of(path: FilePath) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def _md5check(fullname: FilePath, md5sum: str | None = None) -> bool:
    return md5sum is None or _md5_of(fullname) == md5sum


def _get_unique_endpoints(trainer_endpoints: Iterable[str]) -> set[str]:
    """The least `host:port` of each host."""
    return set({point.split(":")[0]: point for point in sorted(trainer_endpoints, reverse=True)}.values())


def _transfer(url: str, target: Path, md5sum: str | None) -> None:
    with urllib.request.urlopen(url, timeout=_SECONDS_OF_SILENCE) as response, replacing(target) as file:
        shutil.copyfileobj(response, file)
        file.flush()
        if response.length:
            raise OSError(f"the server hung up with {response.length} bytes to go")
        if not _md5check(file.name, md5sum):
            raise OSError(f"its MD5 sum is {_md5_of(file.name)}, not {md5sum}")


def _fetch(caller: str, url: str, target: Path, md5sum: str | None) -> str:
    """Downloads to `target`, unless the right file is there. Of several processes, only one does."""
    if not is_url(url):
        raise ValueError(f"{caller}: {url!r} is not an http:// or https:// address")
    target.parent.mkdir(parents=True, exist_ok=True)
    with locked(target.parent):
        if target.is_file() and _md5check(target, md5sum):
            return str(target)
        print(f"Downloading {url} to {target}", file=sys.stderr)
        for tries in range(1, DOWNLOAD_RETRY_LIMIT + 1):
            try:
                _transfer(url, target, md5sum)
                break
            except (OSError, http.client.HTTPException) as error:
                refused = isinstance(error, urllib.error.HTTPError) and error.code in (401, 403, 404)
                if refused or tries == DOWNLOAD_RETRY_LIMIT:
                    raise RuntimeError(
                        f"{caller}: cannot download {url}: {error}. A copy at {target} would be used"
                    ) from error
                time.sleep(_SECONDS_BETWEEN_TRIES)
    return str(target)


def _decompress(fname: FilePath) -> str:
    return extract("_decompress", fname)


def get_path_from_url(
    url: str,
    root_dir: FilePath,
    md5sum: str | None = None,
    check_exist: bool = True,
    decompress: bool = True,
    method: str = "get",
) -> str:
    """The path of the URL's file in `root_dir`, or of what it unpacks to. It is downloaded if need be.

    As in Paddle, a file that is there and has the right sum is used, whatever `check_exist` says.
    """
    choice(caller := "get_path_from_url", "method", method, ("get",))
    path = _fetch(caller, url, Path(root_dir, url.rpartition("/")[2]), md5sum)
    return extract(caller, path) if decompress and is_archive(caller, path) else path


def get_weights_path_from_url(url: str, md5sum: str | None = None) -> str:
    """`get_path_from_url` for Paddle's cache of weights."""
    return get_path_from_url(url, WEIGHTS_HOME, md5sum)
