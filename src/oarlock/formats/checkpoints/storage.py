"""Elements that lie in a file. They are moved as bytes, so a dtype needs only a name and a size."""

from __future__ import annotations

import importlib
import threading
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from xxhash import xxh3_64_digest as checksum

from oarlock.formats.files import FormatError
from oarlock.graph import Array
from oarlock.sharding.boxes import Box, Ints

BLOCK = 1 << 18  # bytes under one checksum
CHUNK = 1 << 22  # bytes that are handled at once
DIGEST = 8


class ElementType(NamedTuple):
    name: str
    itemsize: int
    code: str | None  # in safetensors

    @property
    def raw(self) -> np.dtype[Any]:
        return np.dtype(f"V{self.itemsize}" if self.itemsize > 8 else f"u{self.itemsize}")

    @property
    def numpy(self) -> np.dtype[Any]:
        if self.name.startswith(("bfloat", "float8")):
            importlib.import_module("ml_dtypes")  # which teaches NumPy these names
        return np.dtype(self.name)


_TYPES = """bool 1 BOOL; uint8 1 U8; int8 1 I8; uint16 2 U16; int16 2 I16; uint32 4 U32; int32 4 I32;
uint64 8 U64; int64 8 I64; float8_e4m3fn 1 F8_E4M3; float8_e5m2 1 F8_E5M2; float16 2 F16; bfloat16 2 BF16;
float32 4 F32; float64 8 F64; complex64 8 C64"""
TYPES = {name: ElementType(name, int(size), code) for name, size, code in map(str.split, _TYPES.split(";"))}
TYPES["complex128"] = ElementType("complex128", 16, None)


def type_named(name: str) -> ElementType:
    found = TYPES.get(name) or next((type for type in TYPES.values() if type.code == name), None)
    if found is None:
        raise FormatError(f"Oarlock does not have the dtype {name}")
    return found


class Source(Protocol):
    def read(self, box: Box, out: Array) -> None:
        """Fills `out`, whose dtype is raw, with that part of the elements."""


class InMemory(NamedTuple):
    array: Array
    owner: object = None  # whose memory it is, which might otherwise be reused

    def read(self, box: Box, out: Array) -> None:
        out[...] = self.array[box.region].view(out.dtype)


class _Scratch(threading.local):
    """Fresh memory for each read would cost more in page faults than the read itself."""

    def __init__(self) -> None:
        self.memory = memoryview(np.empty(CHUNK + 2 * BLOCK, np.uint8))  # type: ignore[arg-type]


_scratch = _Scratch()


@dataclass
class InFile:
    path: Path
    offset: int
    length: int
    strides: Ints  # in elements
    digests: bytes | None = None  # one for each block
    crc: int | None = None  # of all the bytes, until they have been checked

    def _bytes(self, start: int, stop: int) -> memoryview:
        first, last = start, stop
        if self.digests is not None:
            first, last = start // BLOCK * BLOCK, min(-(-stop // BLOCK) * BLOCK, self.length)
        memory = _scratch.memory[: last - first]
        with open(self.path, "rb") as file:
            file.seek(self.offset + first)
            if stop > self.length or file.readinto(memory) != last - first:
                raise FormatError(f"{self.path} is cut short")
        for at in range(first, last, BLOCK) if self.digests is not None else ():
            wanted = (self.digests or b"")[at // BLOCK * DIGEST : (at // BLOCK + 1) * DIGEST]
            if checksum(memory[at - first : at - first + BLOCK]) != wanted:
                raise FormatError(f"{self.path} is damaged in the block at byte {self.offset + at}")
        return memory[start - first : stop - first]

    def read(self, box: Box, out: Array) -> None:
        """A box is halved until it fits the scratch memory, and has no long gaps that need not be read."""
        if self.crc is not None:
            self.verify()
        strides = [stride * out.itemsize for stride in self.strides]
        waiting = [box] * bool(box.size)
        while waiting:
            part = waiting.pop()
            start = sum(at * stride for at, stride in zip(part.offset, strides))
            reaches = [(size - 1) * stride for size, stride in zip(part.shape, strides)]
            span = sum(reaches) + out.itemsize
            axis = max((n for n, reach in enumerate(reaches) if reach), key=strides.__getitem__, default=None)
            if axis is not None and (span > CHUNK or strides[axis] - (span - reaches[axis]) >= BLOCK):
                half, first = part.shape[axis] // 2, part.offset[axis]
                waiting += [
                    part.along(axis, first + half, part.shape[axis] - half),
                    part.along(axis, first, half),
                ]
            else:
                found = np.ndarray(part.shape, out.dtype, self._bytes(start, start + span), 0, strides)
                out[part.within(box).region] = found

    def verify(self) -> None:
        crc, wanted = 0, self.crc
        for start in range(0, self.length, CHUNK):
            data = self._bytes(start, min(start + CHUNK, self.length))
            crc = crc if wanted is None else zlib.crc32(data, crc)
        if wanted not in (None, crc):
            raise FormatError(f"{self.path} is damaged in the {self.length} bytes from {self.offset}")
        self.crc = None
