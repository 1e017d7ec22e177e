"""Writes files whose layout is known beforehand, so that threads can fill them a chunk at a time."""

from __future__ import annotations

import itertools
import os
import stat
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np
import xxhash

from oarlock.formats.checkpoints.contents import Entry
from oarlock.formats.checkpoints.storage import BLOCK, CHUNK
from oarlock.graph import Array
from oarlock.sharding.boxes import Box

T = TypeVar("T")
Progress = Callable[[int], None]  # is told of each further count of bytes

_THREADS = 4


@dataclass(eq=False)
class Part:
    """A box of a tensor, to be written in row-major order."""

    entry: Entry
    box: Box
    offset: int = 0  # in its file
    digests: bytes = b""  # once it has been written with them

    @property
    def nbytes(self) -> int:
        return self.box.size * self.entry.type.itemsize


@dataclass
class File:
    name: str
    segments: Sequence[bytes | Part]
    size: int = field(init=False)

    def __post_init__(self) -> None:
        self.size = 0
        for segment in self.segments:
            if isinstance(segment, Part):
                segment.offset = self.size
            self.size += segment.nbytes if isinstance(segment, Part) else len(segment)

    @property
    def parts(self) -> list[Part]:
        return [segment for segment in self.segments if isinstance(segment, Part)]


def in_threads(work: Callable[[T, Array], None], items: Sequence[T]) -> None:
    """Each thread has a chunk of memory for `work`. A pool would refuse to start while Python exits."""
    waiting = iter(items)
    errors: list[BaseException] = []

    def serve() -> None:
        memory = np.empty(CHUNK, np.uint8)
        try:
            for item in waiting:
                if not errors:
                    work(item, memory)
        except BaseException as error:
            errors.append(error)

    threads = [threading.Thread(target=serve) for _ in range(min(_THREADS, len(items)) - 1)]
    for thread in threads:
        thread.start()
    serve()
    for thread in threads:
        thread.join()
    if errors:
        raise errors[0]


def read_chunk(entry: Entry, box: Box, memory: Array) -> Array:
    """The box's bytes, at the start of that memory."""
    data = memory[: box.size * entry.type.itemsize]
    entry.read(box, data.view(entry.type.raw).reshape(box.shape))
    return data


def _write_part(path: Path, part: Part, memory: Array, checksums: bool, progress: Progress) -> None:
    digests, hasher, done = [], xxhash.xxh3_64(), 0
    with open(path, "r+b") as file:
        file.seek(part.offset)
        for box in part.box.chunks(CHUNK // part.entry.type.itemsize):
            data = memoryview(read_chunk(part.entry, box, memory))  # type: ignore[arg-type]
            file.write(data)
            if hasattr(os, "posix_fadvise"):  # starts the disk now, and not only at the final sync
                os.posix_fadvise(file.fileno(), part.offset + done, len(data), os.POSIX_FADV_DONTNEED)
            ends = [*range(-done % BLOCK or BLOCK, len(data), BLOCK), len(data)] if checksums else []
            for start, end in itertools.pairwise([0, *ends]):
                hasher.update(data[start:end])
                if (done + end) % BLOCK == 0 or done + end == part.nbytes:
                    digests.append(hasher.digest())
                    hasher.reset()
            done += len(data)
            progress(len(data))
    part.digests = b"".join(digests)


def write_files(
    folder: Path,
    files: Sequence[File],
    progress: Progress = lambda _: None,
    checksums: bool = False,
    mode: int | None = None,
) -> None:
    """When it returns, they are on the disk. `mode` gives their permissions, in place of the usual ones."""
    for file in files:
        with open(folder / file.name, "xb") as opened:
            if mode is not None:
                os.chmod(opened.name, mode | stat.S_IRUSR | stat.S_IWUSR)  # it is opened again to be filled
            for segment in file.segments:
                if isinstance(segment, Part):
                    opened.seek(segment.nbytes, os.SEEK_CUR)
                else:
                    opened.write(segment)
            opened.truncate(file.size)
    # Writes to one file wait for each other, so neighbouring tasks are in different ones.
    rounds = itertools.zip_longest(*([(folder / file.name, part) for part in file.parts] for file in files))
    tasks = [task for tasks in rounds for task in tasks if task is not None]
    in_threads(lambda task, memory: _write_part(task[0], task[1], memory, checksums, progress), tasks)
    for file in files:
        with open(folder / file.name, "r+b") as opened:
            if mode is not None:
                os.chmod(opened.name, mode)
            os.fsync(opened.fileno())
