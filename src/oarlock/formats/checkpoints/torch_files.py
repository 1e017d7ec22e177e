"""PyTorch's distributed checkpoints, in which each piece is a zip archive of its own."""

from __future__ import annotations

import io
import math
import operator
import struct
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from oarlock.formats import limits, nests, plain_pickle, saved_objects
from oarlock.formats.checkpoints import contents
from oarlock.formats.checkpoints.contents import Checkpoint, Entry, Piece
from oarlock.formats.checkpoints.storage import InFile, type_named
from oarlock.formats.files import FormatError, about
from oarlock.formats.recipes import Name, Recipe

METADATA = ".metadata"
_ENCRYPTED = 1
_STORAGES = {
    "Bool": "bool", "Byte": "uint8", "Char": "int8", "Short": "int16", "Int": "int32", "Long": "int64",
    "Half": "float16", "BFloat16": "bfloat16", "Float": "float32", "Double": "float64",
    "ComplexFloat": "complex64", "ComplexDouble": "complex128",
}  # fmt: skip


class _Window(io.RawIOBase):
    """A stretch of a file, as a file."""

    def __init__(self, file: BinaryIO, start: int, length: int) -> None:
        self._file, self._start, self._length, self._at = file, start, length, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = max((0, self._at, self._length)[whence] + offset, 0)
        return self._at

    def readinto(self, memory: Any) -> int:
        self._file.seek(self._start + self._at)
        data = self._file.read(max(min(len(memory), self._length - self._at), 0))
        memory[: len(data)] = data
        self._at += len(data)
        return len(data)


def _value(pickled: Any, storage_named: Callable[[str], bytes], stored: int) -> Any:
    """With Paddle's dtypes and tensors in place of PyTorch's, and a tuple for a `torch.Size`."""
    unpacked = 0

    def translated(item: Any) -> Any:
        nonlocal unpacked
        if isinstance(item, Name) and item.module == "torch" and item.name in saved_objects.DTYPE_CODES:
            return saved_objects.recipe_for_dtype(item.name)
        if not isinstance(item, Recipe):
            return nests.KEEP
        if item.kind == "torch.Size":
            return tuple(map(operator.index, item.arguments[0]))
        if item.kind == "torch._utils._rebuild_parameter":
            return translated(item.arguments[0])
        if item.kind != "torch._utils._rebuild_tensor_v2":
            return nests.KEEP
        storage, first, given_shape, strides = item.arguments[:4]
        dtype = type_named(_STORAGES[storage[1].name.removesuffix("Storage")]).numpy
        shape, data = limits.sizes(given_shape), storage_named(storage[2])
        limits.require_proportion(
            unpacked := unpacked + len(data) + math.prod(shape) * dtype.itemsize, stored
        )
        first, *steps = (limits.sizes([n])[0] for n in (first, *strides))
        last = first + sum((size - 1) * step for size, step in zip(shape, steps, strict=True))
        if math.prod(shape) and (last + 1) * dtype.itemsize > len(data):
            raise FormatError("a tensor in it lies outside its storage")
        array = np.ndarray(shape, dtype, data, first * dtype.itemsize, [n * dtype.itemsize for n in steps])
        return saved_objects.recipe_for_tensor("", array.copy())

    value = nests.transform(pickled, translated, within_objects=True)
    limits.require_proportion(nests.unpacked_size(value), stored)
    return value


def _unpacked(path: Path, start: int, length: int, entry: Entry | None) -> Any:
    """The value in the archive, or for an entry the shape and the source of its piece."""
    if not 0 <= start <= start + length <= path.stat().st_size:
        raise FormatError(f"{path.name} is cut short, and lacks bytes {start} to {start + length}")
    try:
        with open(path, "rb") as file, zipfile.ZipFile(window := _Window(file, start, length)) as archive:
            members = {member.filename.partition("/")[2]: member for member in archive.infolist()}
            if any(x.compress_type or x.flag_bits & _ENCRYPTED for x in members.values()):
                raise FormatError("it is compressed or encrypted")
            if any(
                not 0 <= x.header_offset <= length - max(x.compress_size, x.file_size)
                for x in members.values()
            ):
                raise zipfile.BadZipFile("a member lies outside the archive")
            pickled = plain_pickle.load_recipes(io.BytesIO(archive.read(members["data.pkl"])))
            if "byteorder" in members and archive.read(members["byteorder"]) != b"little":
                raise FormatError("it is big-endian")
            if entry is None:
                return _value(pickled, lambda name: archive.read(members[f"data/{name}"]), length)
            storage, first, shape, strides = pickled.arguments[:4]
            data, skipped = members[f"data/{storage[2]}"], operator.index(first) * entry.type.itemsize
            window.seek(data.header_offset + 26)  # the lengths of the two fields before the member's bytes
            offset = start + data.header_offset + 30 + sum(struct.unpack("<HH", window.read(4)))
    except (zipfile.BadZipFile, struct.error, EOFError, NotImplementedError) as error:
        raise FormatError(f"{path.name} is cut short or damaged at byte {start} ({error})") from None
    if not 0 <= skipped <= data.file_size or len(strides) != len(shape):
        raise FormatError(f"{path.name} is damaged at byte {start}: a piece lies outside its storage")
    steps = tuple(limits.sizes([stride])[0] for stride in strides)
    return shape, InFile(
        path, offset + skipped, data.file_size - skipped, steps, crc=None if skipped else data.CRC
    )


def _entry(keys: contents.Keys, described: dict[str, Any]) -> Entry:
    properties = described["properties"].state
    dtype = properties["dtype"] if isinstance(properties, dict) else properties[0]
    return Entry(keys, type_named(dtype.name), described["size"].arguments[0])


def read(path: Path) -> Checkpoint:
    checkpoint = Checkpoint("PyTorch distributed", files=[path])
    with open(path, "rb") as file:
        metadata = plain_pickle.load_state(file, "torch")
    nesting = metadata.get("planner_data") or {}
    entries = {
        key: checkpoint.add(_entry(tuple(nesting.get(key, (key,))), item.state))
        for key, item in metadata["state_dict_metadata"].items()
        if item.maker.name == "TensorStorageMetadata"
    }
    for index, place in ((index.state, place.state) for index, place in metadata["storage_data"].items()):
        with about(repr(key := index["fqn"])):
            if place.get("transform_descriptors"):
                raise FormatError("it was written through an extension, such as compression")
            checkpoint.files.append(home := contents.file_beside(path, place["relative_path"]))
            found = _unpacked(home, place["offset"], place["length"], entries.get(key))
            if key in entries:
                rank = home.name.strip("_").partition("_")[0]
                box = contents.box_of(index["offset"].arguments[0], found[0])
                entries[key].pieces.append(Piece(box, found[1], int(rank) if rank.isdecimal() else 0))
            else:
                contents.require_keys(keys := tuple(nesting.get(key, (key,))))
                checkpoint.values[keys] = found
    return checkpoint
