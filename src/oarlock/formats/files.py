"""What all readers and writers share."""

from __future__ import annotations

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


class FormatError(ValueError):
    """A file is damaged, is of another kind, or holds something that we refuse to read."""


class MissingFileError(FileNotFoundError, ValueError):
    """Paddle raises `ValueError` for a missing file, and programs catch either."""


def sync_folder(folder: Path) -> None:
    """Makes the names in it last. Not every system can."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keeps out other processes that lock it, where the system and the file system have locks."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(ImportError, OSError):
            import fcntl

            stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # a forked child may hold it open
        yield


@contextlib.contextmanager
def drafting(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A free name, whose file takes the place of `path` if the block ends well. Missing folders are made."""
    target = Path(os.path.realpath(path))
    if os.fspath(path).endswith(os.sep) or (target.exists() and not target.is_file()):
        raise ValueError(f"{os.fspath(path)!r} does not name a regular file")
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        yield draft
        draft.replace(target)
        sync_folder(target.parent)
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole."""
    with drafting(path) as draft, open(draft, "xb") as file:
        if os.path.exists(path):
            draft.chmod(os.stat(path).st_mode)
        yield file
        file.flush()
        os.fsync(file.fileno())
