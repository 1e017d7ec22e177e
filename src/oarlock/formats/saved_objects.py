"""The layout of Paddle's saved objects (`.pdparams`, `.pdopt`, `.pd`) within a pickle.

A flat dict of tensors is stored as arrays and a table of their names. Anywhere else, a tensor is a (name,
array) pair. In a file with neither, every array stands for a tensor. bfloat16 is stored as its bits, in
uint16.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from oarlock.formats import limits, plain_pickle
from oarlock.formats.files import FormatError, about
from oarlock.formats.nests import KEEP, MAPPINGS, transform
from oarlock.graph import Array
from oarlock.graph.dtypes import to_bits

NAME_TABLE = "StructuredToParameterName@@"
_SLICE_TABLE = "UnpackBigParamInfor@@"


@dataclass(eq=False)
class NamedArray:
    """A tensor, as far as a file knows it."""

    name: str | None
    array: Array


def _contains(root: Any, test: Callable[[Any], bool]) -> bool:
    results: list[bool] = []

    def note(item: Any) -> Any:
        results.append(test(item))
        return KEEP

    transform(root, note)
    return any(results)


def _is_named(item: Any) -> bool:
    return isinstance(item, NamedArray)


def is_array(item: Any) -> bool:
    return type(item) in (np.ndarray, plain_pickle.ArrayInFile)


def _is_pair(item: Any) -> bool:
    return type(item) is tuple and len(item) == 2 and isinstance(item[0], str) and is_array(item[1])


def _stored(item: Any) -> Any:
    if isinstance(item, NamedArray):
        return item.name or "", to_bits(item.array)
    return to_bits(item) if type(item) is np.ndarray else KEEP


def write(data: Any, file: BinaryIO, protocol: int) -> None:
    """Writes nested plain data in which each tensor is a `NamedArray`."""
    if type(data) in MAPPINGS and all(
        _is_named(x) or (isinstance(x, dict) and not _contains(x, _is_named)) for x in data.values()
    ):
        names = {key: x.name for key, x in data.items() if _is_named(x)}
        data = {key: x.array if key in names else x for key, x in data.items()} | {NAME_TABLE: names}
    plain_pickle.dump(transform(data, _stored), file, protocol)


def read(file: BinaryIO, keep_name_table: bool = False, skim: bool = False) -> Any:
    """The next object in the file, with a `NamedArray` for each tensor."""
    data = plain_pickle.load(file, skim)
    if isinstance(data, dict) and _SLICE_TABLE in data:
        _join_slices(data)
    if isinstance(data, dict) and isinstance(names := data.get(NAME_TABLE), dict):
        if not all(isinstance(name, str | None) for name in names.values()):
            raise FormatError("its table of names holds something else")
        if not keep_name_table:
            del data[NAME_TABLE]
        return {key: NamedArray(names.get(key), x) if is_array(x) else x for key, x in data.items()}
    if _contains(data, _is_pair):
        return transform(data, lambda x: NamedArray(*x) if _is_pair(x) else KEEP)
    return transform(data, lambda x: NamedArray(None, x) if is_array(x) else KEEP)


def _join_slices(data: dict[Any, Any]) -> None:
    """Under protocols 2 and 3, Paddle cuts arrays of over a gigabyte into flat slices."""
    with about("the slices of a large array"):
        for key, cut in data.pop(_SLICE_TABLE).items():
            slices = [data.pop(part) for part in cut["slices"]]
            data[key] = np.concatenate(slices, casting="no").reshape(limits.sizes(cut["OriginShape"]))
