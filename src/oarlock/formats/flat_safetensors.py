"""Flat dicts of arrays as safetensors files, for `paddle.save` and `paddle.load`."""

from __future__ import annotations

import io
from collections.abc import Callable, Mapping
from typing import BinaryIO, TypeVar

import numpy as np
import safetensors.numpy

from oarlock.formats.checkpoints.safetensors_files import header_in
from oarlock.formats.checkpoints.storage import TYPES
from oarlock.formats.files import FormatError
from oarlock.graph import Array, dtypes

T = TypeVar("T")

_DTYPES = {x.code: dtypes.BY_NAME[x.name] for x in TYPES.values() if x.code and x.name in dtypes.BY_NAME}


def write(arrays: Mapping[str, Array], file: BinaryIO) -> None:
    if "__metadata__" in arrays:  # the library would write a file that it cannot read
        raise ValueError("safetensors keeps the key '__metadata__' for itself")
    for key, array in arrays.items():
        if dtypes.find(array.dtype) not in _DTYPES.values():
            raise ValueError(f"{key!r} has dtype {array.dtype}, which cannot be stored as safetensors")
    file.write(safetensors.numpy.save({key: np.asarray(array, order="C") for key, array in arrays.items()}))


def read(file: BinaryIO, convert: Callable[[Array], T]) -> dict[str, T]:
    """In the order of their keys. Each array is converted before the next is read, which saves memory."""
    if not (isinstance(file, io.BufferedIOBase) and file.seekable()):
        file = io.BytesIO(file.read())
    start = file.tell()
    size = file.seek(0, io.SEEK_END) - start
    file.seek(start)
    found = {}
    for key, (type, shape, _, nbytes) in header_in(file, size)[0].items():
        if type.code not in _DTYPES:
            raise FormatError(f"{key!r} has dtype {type.code}, which Oarlock does not have")
        if file.readinto((memory := np.empty(nbytes, np.uint8)).data) != nbytes:
            raise FormatError(f"it is cut short at {key!r}")
        found[key] = convert(memory.view(type.numpy).reshape(shape))
    return dict(sorted(found.items()))
