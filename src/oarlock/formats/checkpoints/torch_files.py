"""PyTorch's distributed checkpoints, in which each piece is a zip archive of its own."""

from __future__ import annotations

import io
import struct
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

from oarlock.formats import plain_pickle
from oarlock.formats.checkpoints import contents
from oarlock.formats.checkpoints.contents import Checkpoint, Entry, Piece, about
from oarlock.formats.checkpoints.storage import InFile, type_named
from oarlock.formats.files import FormatError
from oarlock.sharding.boxes import Box

METADATA = ".metadata"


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


def _unpacked(path: Path, start: int, length: int, entry: Entry | None) -> Any:
    """The plain value in the archive, or for an entry the shape and the source of its piece."""
    try:
        with open(path, "rb") as file, zipfile.ZipFile(window := _Window(file, start, length)) as archive:
            members = {member.filename.partition("/")[2]: member for member in archive.infolist()}
            if any(member.compress_type for member in members.values()):
                raise FormatError("it is compressed")
            pickled = io.BytesIO(archive.read(members["data.pkl"]))
            if entry is None:
                return plain_pickle.load(pickled)
            if "byteorder" in members and archive.read(members["byteorder"]) != b"little":
                raise FormatError("it is big-endian")
            storage, first, shape, strides = plain_pickle.load_inert(pickled, "torch").arguments[:4]
            data, skipped = members[f"data/{storage[2]}"], first * entry.type.itemsize
            window.seek(data.header_offset + 26)  # the lengths of the two fields before the member's bytes
            offset = start + data.header_offset + 30 + sum(struct.unpack("<HH", window.read(4)))
    except (zipfile.BadZipFile, struct.error) as error:
        raise FormatError(f"{path.name} is cut short or damaged at byte {start} ({error})") from None
    strides = Box.of([first] * len(shape), strides).shape
    return tuple(shape), InFile(
        path, offset + skipped, data.file_size - skipped, strides, crc=None if skipped else data.CRC
    )


def _sizes(size: Any) -> tuple[int, ...]:
    return tuple(size.arguments[0])


def read(path: Path) -> Checkpoint:
    checkpoint = Checkpoint("PyTorch distributed", files=[path])
    with about(path.name), open(path, "rb") as file:
        metadata = plain_pickle.load_inert(file, "torch", "pathlib").state
        nesting, described = metadata.get("planner_data") or {}, metadata["state_dict_metadata"]
        for key, item in described.items():
            if item.kind == "TensorStorageMetadata":
                properties = item.state["properties"].state
                dtype = properties["dtype"] if isinstance(properties, dict) else properties[0]
                shape = Box.whole(_sizes(item.state["size"])).shape
                checkpoint.entries[key] = Entry(
                    tuple(nesting.get(key, (key,))), type_named(dtype.kind), shape
                )
        stored = [(index.state, place.state) for index, place in metadata["storage_data"].items()]
    for index, place in stored:
        with about(repr(key := index["fqn"])):
            if place.get("transform_descriptors"):
                raise FormatError("it was written through an extension, such as compression")
            home, entry = contents.file_beside(path, place["relative_path"]), checkpoint.entries.get(key)
            checkpoint.files += [home] * (home not in checkpoint.files)
            found = _unpacked(home, place["offset"], place["length"], entry)
            if entry is None:
                checkpoint.values[tuple(nesting.get(key, (key,)))] = found
            else:
                rank = home.name.strip("_").partition("_")[0]
                box = Box.of(_sizes(index["offset"]), found[0])
                entry.pieces.append(Piece(box, found[1], int(rank) if rank.isdecimal() else 0))
    return checkpoint
