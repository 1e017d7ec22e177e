"""Fetching files into Paddle's cache folders, and unpacking them."""

from __future__ import annotations

import hashlib
import http.client
import os
import shutil
import sys
import tarfile
import tempfile
import time
import urllib.error
import urllib.request
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from oarlock.formats.files import FormatError, locked, replacing
from oarlock.paddle._arguments import choice

__all__ = ["get_weights_path_from_url"]

WEIGHTS_HOME = os.path.expanduser("~/.cache/paddle/hapi/weights")
DOWNLOAD_RETRY_LIMIT = 3
_SECONDS_OF_SILENCE = 60
_SECONDS_BETWEEN_TRIES = 1

FilePath = str | os.PathLike[str]
ARCHIVE_ERRORS = (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError)


def is_url(path: str) -> bool:
    """Whether it is an HTTP or HTTPS address."""
    return path.startswith(("http://", "https://"))


def md5file(fname: FilePath) -> str:
    """A file's MD5 sum, in hexadecimal."""
    with open(fname, "rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def _md5check(fullname: FilePath, md5sum: str | None = None) -> bool:
    return md5sum is None or md5file(fullname) == md5sum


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
            raise OSError(f"its MD5 sum is {md5file(file.name)}, not {md5sum}")


def fetch(caller: str, url: str, target: Path, md5sum: str | None) -> str:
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


def _unpack(archive: FilePath, folder: Path) -> list[str]:
    """Gives the top-level names, of which `.` may be one."""
    is_tar = tarfile.is_tarfile(archive)
    with tarfile.open(archive) if is_tar else zipfile.ZipFile(archive) as opened:
        names = opened.getnames() if isinstance(opened, tarfile.TarFile) else opened.namelist()
        for name in names:
            if name.startswith("/") or ".." in PurePosixPath(name).parts:
                raise FormatError(f"{name!r} lies outside its folder")
        if isinstance(opened, tarfile.TarFile):
            opened.extractall(folder, filter="data")
        else:
            opened.extractall(folder)
    return list({name.partition("/")[0] for name in names})


def extract(caller: str, archive: FilePath, folder: Path | None = None) -> str:
    """Unpacks a tar or zip file into `folder`. No file is ever seen in part, and a bad archive leaves none.

    With no folder, a lone top-level entry goes beside the archive, and several go into a folder named for it.
    """
    source = Path(archive)
    with tempfile.TemporaryDirectory(prefix=".", suffix=".partial", dir=source.parent) as name:
        draft = Path(name)
        try:
            tops = _unpack(source, draft)
        except (FormatError, *ARCHIVE_ERRORS) as error:
            raise FormatError(f"{caller}: cannot unpack {source}: {error}") from None
        if folder is None and len(tops) == 1:
            folder, result = source.parent, source.parent / tops[0]
        else:
            folder = result = folder or folder_named_for(source)
        folder.mkdir(exist_ok=True)
        for entry in sorted(draft.rglob("*")):
            if entry.is_dir() and not entry.is_symlink():
                (folder / entry.relative_to(draft)).mkdir(exist_ok=True)
            else:
                entry.replace(folder / entry.relative_to(draft))
    return str(result)


def folder_named_for(archive: Path) -> Path:
    """Its path without the last suffix."""
    return archive.with_suffix("" if archive.suffix else ".unpacked")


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
    choice("get_path_from_url", "method", method, ("get",))
    path = fetch("get_path_from_url", url, Path(root_dir, url.rpartition("/")[2]), md5sum)
    is_archive = decompress and (tarfile.is_tarfile(path) or zipfile.is_zipfile(path))
    return extract("get_path_from_url", path) if is_archive else path


def get_weights_path_from_url(url: str, md5sum: str | None = None) -> str:
    """`get_path_from_url` for Paddle's cache of weights."""
    return get_path_from_url(url, WEIGHTS_HOME, md5sum)
