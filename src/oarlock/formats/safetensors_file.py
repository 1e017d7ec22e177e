"""Flat dicts of arrays as safetensors files."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from oarlock.formats.files import FormatError
from oarlock.graph import dtypes

_DTYPES = {
    "BOOL": dtypes.bool_,
    "U8": dtypes.uint8,
    "I8": dtypes.int8,
    "I16": dtypes.int16,
    "I32": dtypes.int32,
    "I64": dtypes.int64,
    "F16": dtypes.float16,
    "BF16": dtypes.bfloat16,
    "F32": dtypes.float32,
    "F64": dtypes.float64,
    "C64": dtypes.complex64,
}


def write(arrays: Mapping[str, NDArray[Any]], file: BinaryIO) -> None:
    for key, array in arrays.items():
        if dtypes.find(array.dtype) not in _DTYPES.values():
            raise ValueError(f"{key!r} has dtype {array.dtype}, which cannot be stored as safetensors")
    file.write(safetensors.numpy.save({key: np.asarray(array, order="C") for key, array in arrays.items()}))


def read(file: BinaryIO) -> dict[str, NDArray[Any]]:
    """The arrays, in the order of their keys."""
    try:
        entries = dict(safetensors.deserialize(file.read()))  # type: ignore[no-untyped-call]
    except safetensors.SafetensorError as error:
        raise FormatError(f"it is cut short, damaged or not a safetensors file ({error})") from None
    arrays = {}
    for key, entry in sorted(entries.items()):
        if entry["dtype"] not in _DTYPES:
            raise FormatError(f"{key!r} has dtype {entry['dtype']}, which Oarlock does not have")
        arrays[key] = np.frombuffer(entry["data"], _DTYPES[entry["dtype"]].numpy).reshape(entry["shape"])
    return arrays
