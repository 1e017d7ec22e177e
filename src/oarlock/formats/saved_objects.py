"""The layout of Paddle's saved objects (`.pdparams`, `.pdopt`, `.pd`) within a pickle.

A flat dict of tensors is stored as arrays and a table of their names. Anywhere else, a tensor is a (name,
array) pair. In a file with neither, every array stands for a tensor. bfloat16 is stored as its bits, in
uint16, and float8 in int8. Within an object, only a pair that is written as a call of `tuple` is a tensor.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from oarlock.formats import limits, plain_pickle
from oarlock.formats.array_recipes import ArrayInFile, stored_dtype
from oarlock.formats.files import FormatError, about
from oarlock.formats.nests import KEEP, MAPPINGS, transform
from oarlock.formats.recipes import Name, Recipe
from oarlock.graph import Array, DType, dtypes

NAME_TABLE = "StructuredToParameterName@@"
_SLICE_TABLE = "UnpackBigParamInfor@@"
_TUPLE, DTYPE = Name("builtins", "tuple"), Name("paddle", "dtype")
_DTYPE_NAMES = """bool uint8 int8 uint16 int16 uint32 int32 uint64 int64 float32 float64 complex64 complex128
pstring float16 bfloat16 float8_e4m3fn float8_e5m2"""
DTYPE_CODES = {name: code for code, name in enumerate(_DTYPE_NAMES.split(), 1)}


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


def is_array(item: Any) -> bool:
    return type(item) in (np.ndarray, ArrayInFile)


def _is_pair(item: Any) -> bool:
    return type(item) is tuple and len(item) == 2 and isinstance(item[0], str) and is_array(item[1])


def _bits(array: Array) -> Array:
    return array if (stored := stored_dtype(array.dtype)) is array.dtype else array.view(stored)


def recipe_for_tensor(name: str, array: Array) -> Recipe:
    return Recipe(_TUPLE, ((name, _bits(array)),))


def tensor_in(item: Any) -> NamedArray | None:
    """The tensor that it is, or is the recipe for."""
    if type(item) is Recipe and item.maker == _TUPLE and [*map(_is_pair, item.arguments)] == [True]:
        return NamedArray(*item.arguments[0])
    return item if type(item) is NamedArray else None


def recipe_for_dtype(name: str) -> Recipe:
    return Recipe(DTYPE, (), True, DTYPE_CODES[name])


def dtype_in(recipe: Recipe) -> DType:
    return {DTYPE_CODES[name]: dtype for name, dtype in dtypes.BY_NAME.items()}[recipe.state]


def _is_tensor(item: Any) -> bool:
    return tensor_in(item) is not None


def _tensor_or_pair(item: Any) -> Any:
    return NamedArray(*item) if _is_pair(item) else tensor_in(item) or KEEP


def _flat(data: Any, given: Any) -> Any:
    """A dict of tensors, and of dicts without any, as arrays and a table. Paddle drops its class, too."""
    entries = data.entries if isinstance(data, Recipe) and data.entries else data
    if not isinstance(given, dict) or type(entries) not in MAPPINGS or len(entries) != len(given):
        return data
    for item, original in zip(entries.values(), given.values()):
        if not _is_tensor(item) and (not isinstance(original, dict) or _contains(item, _is_tensor)):
            return data
    tensors = {key: found for key, x in entries.items() if (found := tensor_in(x))}
    flat = {key: tensors[key].array if key in tensors else x for key, x in entries.items()}
    return flat | {NAME_TABLE: {key: x.name or None for key, x in tensors.items()}}


def write(data: Any, given: Any, file: BinaryIO, protocol: int) -> None:
    """`data` is the `given` object as plain data, with a recipe for each tensor and each other object."""
    stored = transform(_flat(data, given), lambda x: _bits(x) if type(x) is np.ndarray else KEEP)
    plain_pickle.dump(stored, file, protocol)


def read(file: BinaryIO, keep_name_table: bool = False, skim: bool = False) -> Any:
    """The next object in the file, with a `NamedArray` for each tensor that is not within a recipe."""
    data = plain_pickle.load_recipes(file, skim)
    if isinstance(data, dict) and _SLICE_TABLE in data:
        _join_slices(data)
    if isinstance(data, dict) and isinstance(names := data.get(NAME_TABLE), dict):
        if not all(isinstance(name, str | None) for name in names.values()):
            raise FormatError("its table of names holds something else")
        if not keep_name_table:
            del data[NAME_TABLE]
        return {key: NamedArray(names.get(key), x) if is_array(x) else x for key, x in data.items()}
    if _contains(data, lambda x: _tensor_or_pair(x) is not KEEP):
        return transform(data, _tensor_or_pair)
    return transform(data, lambda x: NamedArray(None, x) if is_array(x) else KEEP)


def _join_slices(data: dict[Any, Any]) -> None:
    """Under protocols 2 and 3, Paddle cuts arrays of over a gigabyte into flat slices."""
    with about("the slices of a large array"):
        for key, cut in data.pop(_SLICE_TABLE).items():
            slices = [data.pop(part) for part in cut["slices"]]
            data[key] = np.concatenate(slices, casting="no").reshape(limits.sizes(cut["OriginShape"]))
