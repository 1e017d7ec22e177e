"""What all readers and writers share."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from oarlock.formats.placing import put_in_place
from oarlock.formats.scratch import scratch_in

_Path = str | os.PathLike[str]
_DESCRIPTORS = ("/dev/fd/", "/dev/stdout", "/dev/stderr", "/proc/self/fd/")
_NO_SUCH_FILE = (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG)


class FormatError(ValueError):
    """A file is damaged, is of another kind, or holds something that we refuse to read."""


class MissingFileError(FileNotFoundError, ValueError):
    """Paddle raises `ValueError` for a missing file, and programs catch either."""


@contextlib.contextmanager
def about(subject: object) -> Iterator[None]:
    """Whatever is wrong in the block is said of that file or tensor.

    So a reader uses what it has parsed as if that had the right form, and checks only what would not fail.
    """
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_SUCH_FILE:
            raise
        raise FormatError(f"{subject}: the file {Path(error.filename or '').name:.200} is missing") from None
    except ValueError as error:
        raise FormatError(f"{subject}: {str(error).removeprefix(f'{subject}: ')}") from None
    except RecursionError:
        raise FormatError(f"{subject}: it is damaged, or nested too deeply") from None
    except (ArithmeticError, AttributeError, LookupError, TypeError) as error:
        cause = f"{error!s:.200} is missing or unknown" if isinstance(error, KeyError) else f"{error!s:.200}"
        raise FormatError(f"{subject}: it is damaged, or of another format ({cause})") from None


def require_version(found: object, known: int) -> None:
    """For the formats that are our own."""
    if found != known:
        raise FormatError(f"its format is version {found!r:.40}; this Oarlock reads {known}")


def mode_of(path: _Path) -> int | None:
    """Its permissions, if it exists."""
    return stat.S_IMODE(os.stat(path).st_mode) if os.path.exists(path) else None


def sync_folder(folder: Path) -> None:
    """Makes the names in it last. Not every system can."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def is_null(path: _Path) -> bool:
    """Whether it is the null device, or a name that has that device for its prefix."""
    return os.devnull in (os.path.splitext(path)[0], os.path.realpath(path))


def is_stream(path: _Path) -> bool:
    """Whether it is a device, a pipe or an open descriptor: none has contents that could be replaced."""
    special = os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)
    return special or is_null(path) or os.fspath(path).startswith(_DESCRIPTORS)


def _opened_stream(path: _Path) -> BinaryIO:
    return open(os.devnull if is_null(path) else path, "wb")


@contextlib.contextmanager
def drafting(path: _Path) -> Iterator[Path]:
    """A free name, whose file takes the place of `path` if the block ends well. Missing folders are made."""
    if is_stream(path):
        with scratch_in(Path(tempfile.gettempdir())) as draft:
            yield draft
            with open(draft, "rb") as whole, _opened_stream(path) as stream:
                shutil.copyfileobj(whole, stream)
        return
    target = Path(os.path.realpath(path))
    if os.fspath(path).endswith(os.sep) or target.is_dir():
        raise ValueError(f"{os.fspath(path)!r} names a folder, not a regular file")
    target.parent.mkdir(parents=True, exist_ok=True)
    beside = os.access(target.parent, os.W_OK)
    if not beside and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, "Its folder cannot be written to", os.fspath(path))
    with scratch_in(target.parent if beside else Path(tempfile.gettempdir())) as draft:
        yield draft
        put_in_place(draft, target)
        sync_folder(target.parent)


@contextlib.contextmanager
def replacing(path: _Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole. A stream is simply written to."""
    if is_stream(path):
        with _opened_stream(path) as stream:
            yield stream
        return
    with drafting(path) as draft, open(draft, "xb") as file:
        if (mode := mode_of(path)) is not None:
            draft.chmod(mode | stat.S_IRUSR)
        yield file
        file.flush()
        os.fsync(file.fileno())
