"""Object code kept between processes. The cache is only ever a shortcut: any trouble with it is a miss."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import tempfile
from pathlib import Path

import platformdirs

from oarlock import settings

_DIGEST_BYTES = 32
_WRITES_BETWEEN_TRIMS = 512
_writes = itertools.count()


def folder() -> Path:
    return Path(os.environ.get("OARLOCK_CACHE_DIR") or platformdirs.user_cache_dir("oarlock")) / "kernels"


def _digest(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def read(name: str) -> bytes | None:
    path = folder() / name
    try:
        content = path.read_bytes()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # trimming goes by last use
    code = content[_DIGEST_BYTES:]
    return code if content[:_DIGEST_BYTES] == _digest(name, code) else None


def write(name: str, code: bytes) -> None:
    with contextlib.suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder(), delete=False) as file:
            file.write(_digest(name, code) + code)
        os.replace(file.name, folder() / name)
        if next(_writes) % _WRITES_BETWEEN_TRIMS == 0:
            trim()


def trim() -> None:
    """Removes the least recently used files that exceed the limit."""
    room = settings.count("OARLOCK_CACHE_MB", 256) << 20
    files = [(entry.stat(), entry.path) for entry in os.scandir(folder())]
    for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
        room -= status.st_size
        if room < 0:
            os.unlink(path)
