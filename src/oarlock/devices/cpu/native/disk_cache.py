"""What was compiled, kept between processes. It is only ever a shortcut: any trouble with it is a miss."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import itertools
import os
import tempfile
from pathlib import Path

import llvmlite
import llvmlite.binding as llvm
import platformdirs

from oarlock import settings
from oarlock.devices.cpu.target import Target

_COMPILER = ("devices/cpu", "graph", "ops", "passes")
_DIGEST_BYTES = 32
_WRITES_BETWEEN_TRIMS = 512
_writes = itertools.count()


def folder() -> Path:
    return Path(os.environ.get("OARLOCK_CACHE_DIR") or platformdirs.user_cache_dir("oarlock")) / "kernels"


@functools.cache
def _compiler_version() -> str:
    """Changes whenever the generated code could."""
    package = Path(settings.__file__).parent
    sources = sorted(path for part in _COMPILER for path in (package / part).rglob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources))
    return f"{digest.hexdigest()} {llvmlite.__version__} {llvm.get_process_triple()}"


def name_of(description: str, target: Target) -> str:
    return hashlib.sha256(f"{_compiler_version()} {target} {description}".encode()).hexdigest()


def _digest(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def has(name: str) -> bool:
    return os.path.exists(folder() / name)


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
