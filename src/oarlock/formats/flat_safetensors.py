"""Flat dicts of arrays as safetensors files, for `paddle.save` and `paddle.load`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import BinaryIO

import numpy as np
import safetensors
import safetensors.numpy

from oarlock.formats import limits
from oarlock.formats.checkpoints.storage import TYPES
from oarlock.formats.files import FormatError
from oarlock.graph import Array, dtypes

_DTYPES = {x.code: dtypes.BY_NAME[x.name] for x in TYPES.values() if x.code and x.name in dtypes.BY_NAME}


def write(arrays: Mapping[str, Array], file: BinaryIO) -> None:
    if "__metadata__" in arrays:  # the library would write a file that it cannot read
        raise ValueError("safetensors keeps the key '__metadata__' for itself")
    for key, array in arrays.items():
        if dtypes.find(array.dtype) not in _DTYPES.values():
            raise ValueError(f"{key!r} has dtype {array.dtype}, which cannot be stored as safetensors")
    file.write(safetensors.numpy.save({key: np.asarray(array, order="C") for key, array in arrays.items()}))


def read(file: BinaryIO) -> dict[str, Array]:
    """The arrays, in the order of their keys."""
    try:
        entries = dict(safetensors.deserialize(file.read()))  # type: ignore[no-untyped-call]
    except safetensors.SafetensorError as error:
        raise FormatError(f"it is cut short, damaged or not a safetensors file ({error})") from None
    arrays = {}
    for key, entry in sorted(entries.items()):
        if entry["dtype"] not in _DTYPES:
            raise FormatError(f"{key!r} has dtype {entry['dtype']}, which Oarlock does not have")
        elements = np.frombuffer(entry["data"], _DTYPES[entry["dtype"]].numpy)
        arrays[key] = elements.reshape(limits.sizes(entry["shape"]))
    return arrays
