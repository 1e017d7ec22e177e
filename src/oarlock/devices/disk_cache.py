"""What was compiled, kept between processes. It is only ever a shortcut: any trouble with it is a miss."""

from __future__ import annotations

import contextlib
import hashlib
import os
import sys
import tempfile
import uuid
import warnings
from collections.abc import Iterator, Sequence
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path

import platformdirs

from oarlock import settings
from oarlock.devices import privacy
from oarlock.graph import Graph, types_of
from oarlock.ops.scanning import iteration_of, scan
from oarlock.passes.decomposition import decompose

_DIGEST_BYTES = 32
_DISK_BLOCK = 4096
_TRIMS_PER_FILL = 16

_warned_of: set[Path] = set()


def folder() -> Path:
    return Path(os.environ.get("OARLOCK_CACHE_DIR") or platformdirs.user_cache_dir("oarlock")) / "kernels"


def safe_folder() -> Path | None:
    """The folder, made if need be, unless another user could put code of theirs there."""
    try:
        return privacy.private_folder(folder())
    except privacy.ExposedError as error:
        _warn(f"the kernel cache is not used, since {error}. Make it private, or set OARLOCK_CACHE_DIR")
    except OSError:
        pass
    return None


def _warn(problem: str) -> None:
    if folder() not in _warned_of:
        _warned_of.add(folder())
        warnings.warn(f"Oarlock: {problem}", stacklevel=1)


def _modules(package: Traversable) -> Iterator[bytes]:
    """Each one's source or bytecode, whichever was shipped, from a folder or an archive."""
    for entry in sorted(package.iterdir(), key=lambda entry: entry.name) if package.is_dir() else ():
        if entry.name.endswith((".py", ".pyc")):
            yield entry.read_bytes()
        elif entry.name != "__pycache__":
            yield from _modules(entry)


def _code(packages: Sequence[str]) -> bytes:
    with contextlib.suppress(OSError):
        parts = [b"".join(_modules(resources.files("oarlock").joinpath(part))) for part in packages]
        if all(parts):
            return b"".join(parts)
        if getattr(sys, "frozen", False):  # the modules are inside the program
            with open(sys.executable, "rb") as program:
                return hashlib.file_digest(program, "sha256").digest()
    return uuid.uuid4().bytes  # a compiler that cannot be told from another shares nothing


def code_version(*packages: str) -> str:
    """Changes whenever those packages of Oarlock do."""
    return hashlib.sha256(_code(packages)).hexdigest()


def text_of(graph: Graph) -> str:
    """Tells it from any other. A loop's body may be a program's own operator, so its name says too little."""
    bodies = (iteration_of(types_of(x.inputs), **x.attrs).graph for x in graph.nodes if x.op is scan)
    return "\n".join([str(graph), *(str(decompose(body, lambda _: False)) for body in bodies)])


def name_of_note(text: str) -> str:
    return hashlib.sha256(f"note {text}".encode()).hexdigest()


def _digest(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def has(name: str) -> bool:
    return os.path.exists(folder() / name) and safe_folder() is not None


def read(name: str) -> bytes | None:
    if (safe := safe_folder()) is None:
        return None
    try:
        content = privacy.read_private(path := safe / name)
    except privacy.ExposedError as error:
        _warn(f"a file of the kernel cache is not used, since {error}")
        return None
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # trimming goes by last use
    code = content[_DIGEST_BYTES:]
    return code if content[:_DIGEST_BYTES] == _digest(name, code) else None


def write(name: str, code: bytes) -> None:
    if (safe := safe_folder()) is None:
        return
    with contextlib.suppress(OSError):
        with tempfile.NamedTemporaryFile(dir=safe, delete=False) as file:
            file.write((digest := _digest(name, code)) + code)
        os.replace(file.name, safe / name)
        # Listing the folder is slow, and processes share no count. So the digest draws lots.
        if int.from_bytes(digest) % _room() < _on_disk(len(code)) * _TRIMS_PER_FILL:
            trim()


def _room() -> int:
    return settings.count("OARLOCK_CACHE_MB", 256) << 20


def _on_disk(size: int) -> int:
    return -(-size // _DISK_BLOCK) * _DISK_BLOCK


def trim() -> None:
    """Removes the least recently used files that exceed the limit."""
    room, files = _room(), []
    for path in folder().iterdir():
        with contextlib.suppress(OSError):  # another process may be trimming or writing
            files.append((path.stat(), path))
    for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
        room -= _on_disk(status.st_size)
        if room < 0:
            with contextlib.suppress(OSError):
                path.unlink()
