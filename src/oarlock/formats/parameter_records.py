"""Reads and writes a `.pdiparams`: one nameless record for each parameter, in the order of their names."""

from __future__ import annotations

import math
import os
import struct
from collections.abc import Iterable, Mapping
from typing import BinaryIO

import numpy as np
from google.protobuf.message import DecodeError

from oarlock.formats import messages
from oarlock.formats.files import FormatError
from oarlock.formats.model import Declared
from oarlock.graph import Array, dtypes

# The record's version, its levels of ragged offsets, the tensor's version, and its description's length.
_HEAD = struct.Struct("<IQII")


def read(file: BinaryIO, parameters: Iterable[Declared]) -> dict[str, Array]:
    end = file.seek(0, os.SEEK_END)
    file.seek(0)

    def take(count: int, name: str) -> bytes:
        if count > end - file.tell():
            raise FormatError(
                f"it is cut short or belongs to a smaller model: {name} needs {count} more bytes,"
                f" and {end - file.tell()} are left"
            )
        return file.read(count)

    arrays = {}
    for name, parameter in sorted({x.name: x for x in parameters}.items()):
        *zeros, length = _HEAD.unpack(take(_HEAD.size, name))
        try:
            described = None if any(zeros) else messages.Tensor.FromString(take(length, name))
        except DecodeError:
            described = None
        if described is None or min(described.shape, default=0) < 0:
            raise FormatError(
                f"it is damaged or not a parameter file: the record of {name} has no valid header"
            )
        found = Declared(name, messages.dtype_of(described.dtype), tuple(described.shape))
        fits = len(found.shape) == len(parameter.shape) and all(
            wanted in (size, -1) for size, wanted in zip(found.shape, parameter.shape)
        )
        if found.dtype is not parameter.dtype or not fits:
            raise FormatError(
                f"it does not match the model: {name} is {found.type_text} here"
                f" and {parameter.type_text} there"
            )
        data = take(math.prod(found.shape) * found.dtype.itemsize, name)
        arrays[name] = np.frombuffer(data, found.dtype.numpy).reshape(found.shape)
    if file.tell() < end:
        raise FormatError(f"it does not match the model: {end - file.tell()} bytes follow the last parameter")
    return arrays


def write(file: BinaryIO, arrays: Mapping[str, Array]) -> None:
    for name in sorted(arrays):
        array = arrays[name]
        described = messages.Tensor(dtype=messages.DTYPE_CODES[dtypes.of(array)], shape=array.shape)
        file.write(_HEAD.pack(0, 0, 0, described.ByteSize()) + described.SerializeToString())
        file.write(array.tobytes())
