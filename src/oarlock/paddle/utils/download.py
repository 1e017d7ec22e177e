"""Fetching files into Paddle's cache folders."""

from __future__ import annotations

import http.client
import os
import sys
import time
import urllib.error
from collections.abc import Iterable
from pathlib import Path

from oarlock.formats.scratch import holding
from oarlock.paddle._core.arguments import choice
from oarlock.paddle.utils._archives import FilePath, extract, is_archive
from oarlock.paddle.utils._resuming import Transfer, md5_of

__all__ = ["get_weights_path_from_url"]

WEIGHTS_HOME = os.path.expanduser("~/.cache/paddle/hapi/weights")
DOWNLOAD_RETRY_LIMIT = 3
_SECONDS_BETWEEN_TRIES = 1


def is_url(path: str) -> bool:
    """Whether it is an HTTP or HTTPS address."""
    return path.startswith(("http://", "https://"))


def _md5check(fullname: FilePath, md5sum: str | None = None) -> bool:
    return md5sum is None or md5_of(fullname) == md5sum


def _get_unique_endpoints(trainer_endpoints: Iterable[str]) -> set[str]:
    """The least `host:port` of each host."""
    return set({point.split(":")[0]: point for point in sorted(trainer_endpoints, reverse=True)}.values())


def _persevere(transfer: Transfer) -> None:
    """An attempt that gets further than all before it does not count against the limit."""
    failures, furthest = 0, transfer.bytes_kept()
    while True:
        try:
            return transfer.attempt()
        except (OSError, http.client.HTTPException) as error:
            kept = transfer.bytes_kept()
            failures, furthest = (0, kept) if kept > furthest else (failures + 1, furthest)
            refused = isinstance(error, urllib.error.HTTPError) and error.code in (401, 403, 404)
            if refused or failures == DOWNLOAD_RETRY_LIMIT:
                raise
            time.sleep(_SECONDS_BETWEEN_TRIES)


def _fetch(caller: str, url: str, target: Path, md5sum: str | None) -> str:
    """Downloads to `target`, unless the right file is there. Of several processes, only one does."""
    if not is_url(url):
        raise ValueError(f"{caller}: {url!r} is not an http:// or https:// address")
    target.parent.mkdir(parents=True, exist_ok=True)
    transfer = Transfer(url, target, md5sum)
    with holding(transfer.lock):
        if target.is_file() and _md5check(target, md5sum):
            transfer.discard()
            return str(target)
        print(f"Downloading {url} to {target}", file=sys.stderr)
        try:
            _persevere(transfer)
        except (OSError, http.client.HTTPException) as error:
            remark = (
                f" The {kept} bytes so far are kept for the next try."
                if (kept := transfer.bytes_kept())
                else ""
            )
            raise RuntimeError(
                f"{caller}: cannot download {url}: {error}.{remark} A copy at {target} would be used"
            ) from error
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
