"""Reads and writes a `.pdiparams`: one nameless record for each parameter, in the order of their names.

Paddle 1 also kept each record in a file of its own.
"""

from __future__ import annotations

import math
import os
import struct
from collections.abc import Collection, Iterable, Mapping
from typing import BinaryIO

import numpy as np
from google.protobuf.message import DecodeError

from oarlock.formats import limits, messages
from oarlock.formats.files import FormatError
from oarlock.formats.model import Declared
from oarlock.graph import Array, dtypes

# The record's version and its levels of ragged offsets. After those, the tensor's version and the length of
# its description.
_HEAD, _LEVEL, _TENSOR = struct.Struct("<IQ"), struct.Struct("<Q"), struct.Struct("<II")


def is_next(file: BinaryIO) -> bool:
    """Whether a record begins here. No pickle begins as one does."""
    if not file.seekable():
        return False
    position, start = file.tell(), file.read(4)
    file.seek(position)
    return start == bytes(4)


def _left(file: BinaryIO) -> int:
    position, end = file.tell(), file.seek(0, os.SEEK_END)
    return end - file.seek(position)


def read_one(file: BinaryIO, name: str = "the tensor", expected: Declared | None = None) -> Array:
    """The next record, without its ragged offsets."""
    end = file.tell() + _left(file)
    invalid = FormatError(f"it is damaged or not a parameter file: the record of {name} has no valid header")

    def take(count: int) -> bytes:
        if count > end - file.tell():
            cause = "cut short or belongs to a smaller model" if expected else "damaged or cut short"
            raise FormatError(
                f"it is {cause}: {name} needs {count} more bytes, and {end - file.tell()} are left"
            )
        return file.read(count)

    version, levels = _HEAD.unpack(take(_HEAD.size))
    if version or levels > limits.AXES:
        raise invalid
    for _ in range(levels):
        take(*_LEVEL.unpack(take(_LEVEL.size)))
    version, length = _TENSOR.unpack(take(_TENSOR.size))
    try:
        described = None if version or not length else messages.Tensor.FromString(take(length))
    except DecodeError:
        described = None
    if described is None or min(described.shape, default=0) < 0:
        raise invalid
    found = Declared(name, messages.dtype_of(described.dtype), tuple(described.shape))
    if expected is not None and not _fits(found, expected):
        raise FormatError(
            f"it does not match the model: {name} is {found.type_text} here and {expected.type_text} there"
        )
    data = take(math.prod(limits.sizes(found.shape)) * found.dtype.itemsize)
    return np.frombuffer(data, found.dtype.numpy).reshape(found.shape)


def read_alone(file: BinaryIO) -> Array:
    """The only record of a file."""
    array = read_one(file)
    if _left(file):
        raise FormatError("it holds several tensors, whose names are in the model: load that, or its folder")
    return array


def _fits(found: Declared, expected: Declared) -> bool:
    return (found.dtype, len(found.shape)) == (expected.dtype, len(expected.shape)) and all(
        wanted in (size, -1) for size, wanted in zip(found.shape, expected.shape)
    )


def read(file: BinaryIO, parameters: Iterable[Declared], loose: Collection[str] = ()) -> dict[str, Array]:
    """The `loose` ones may have other types than they are declared with."""
    arrays = {
        name: read_one(file, name, None if name in loose else parameter)
        for name, parameter in sorted({x.name: x for x in parameters}.items())
    }
    if left := _left(file):
        raise FormatError(f"it does not match the model: {left} bytes follow the last parameter")
    return arrays


def write(file: BinaryIO, arrays: Mapping[str, Array]) -> None:
    for name in sorted(arrays):
        array = arrays[name]
        described = messages.Tensor(dtype=messages.DTYPE_CODES[dtypes.of(array)], shape=array.shape)
        file.write(_HEAD.pack(0, 0) + _TENSOR.pack(0, described.ByteSize()) + described.SerializeToString())
        file.write(array.tobytes())
