"""Locks between processes, and names for unfinished work, which is cleared away if its writer dies."""

from __future__ import annotations

import contextlib
import os
import re
import secrets
import shutil
import socket
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

_FOLDER_LOCK = ".oarlock.lock"
_LEFTOVER = re.compile(r"((?:\..+)?\.[0-9a-f]{16}(?:-[0-9a-f]{8})?)\.partial(?:\.lock)?")
_IDLE_SECONDS = 3600
_NAMES_FOR_EACH_SAVE = 100

_sweeps_to_skip: dict[Path, int] = {}


@contextlib.contextmanager
def _acquired(path: Path, wait: bool) -> Iterator[None]:
    """Holds a lock whose file is there only meanwhile. Raises `OSError` if it cannot be had."""
    import filelock  # slow to import, and only writers need it

    while True:
        with contextlib.ExitStack() as stack:
            with open(os.open(path, os.O_RDONLY | os.O_CREAT, 0o666), "rb") as before:
                stack.enter_context(filelock.FileLock(path, -1 if wait else 0, 0o666, thread_local=False))
                # A lock on a file that its last holder has since removed keeps nobody out.
                if not _is_at(path, os.fstat(before.fileno())):
                    continue
            stack.callback(remove, path)
            yield
            return


def _is_at(path: Path, file: os.stat_result) -> bool:
    try:
        return os.path.samestat(path.stat(), file)
    except FileNotFoundError:
        return False


@contextlib.contextmanager
def holding(path: Path) -> Iterator[None]:
    """Waits for the lock of that name. Where nothing can be written or locked, it goes on without."""
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(_acquired(path, wait=True))
        except (NotImplementedError, OSError):
            stack.callback(remove, path)
        yield


def locked(folder: Path) -> contextlib.AbstractContextManager[None]:
    """Waits for, and then keeps out, others that lock the folder."""
    return holding(folder / _FOLDER_LOCK)


def remove(path: Path) -> None:
    """A file or a folder, as far as that is allowed."""
    with contextlib.suppress(OSError):
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink()


def _host() -> str:
    return f"-{zlib.crc32(os.fsencode(socket.gethostname())):08x}"


@contextlib.contextmanager
def scratch_in(folder: Path) -> Iterator[Path]:
    """A free name. The file or folder that has it at the end is removed."""
    sweep(folder)
    path = folder / f".{secrets.token_hex(8)}{_host()}.partial"
    with holding(Path(f"{path}.lock")):
        try:
            yield path
        finally:
            remove(path)


def is_scratch(path: Path) -> bool:
    return path.name == _FOLDER_LOCK or bool(_LEFTOVER.fullmatch(path.name))


def sweep(folder: Path) -> None:
    """Removes what dead writers have left. A large folder is listed only once in a number of calls."""
    if skipped := _sweeps_to_skip.pop(folder, 0):
        _sweeps_to_skip[folder] = skipped - 1
        return
    with contextlib.suppress(OSError):
        names = os.listdir(folder)
        if len(names) >= _NAMES_FOR_EACH_SAVE:
            _sweeps_to_skip[folder] = len(names) // _NAMES_FOR_EACH_SAVE
        for stem in {match[1] for name in names if (match := _LEFTOVER.fullmatch(name))}:
            path, lock = folder / f"{stem}.partial", folder / f"{stem}.partial.lock"
            with contextlib.suppress(NotImplementedError, OSError):
                # On some shared file systems, one host cannot see another's locks.
                if stem.endswith(_host()) or _is_idle(path if path.exists() else lock):
                    with _acquired(lock, wait=False):
                        remove(path)


def _is_idle(path: Path) -> bool:
    return all(time.time() - x.stat().st_mtime > _IDLE_SECONDS for x in (path, *path.glob("*")))
