"""NumPy's arrays, scalars and dtypes, from their recipes.

NumPy's own unpickling is not used, since a pickle can make it treat its bytes as pointers.
"""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from oarlock.formats import limits
from oarlock.formats.files import FormatError
from oarlock.formats.nests import KEEP, ItemError
from oarlock.formats.recipes import Name, Recipe
from oarlock.formats.unpickling import BYTEARRAY, Span
from oarlock.graph import Array, DType, dtypes

RECONSTRUCT, SCALAR = "numpy._core.multiarray._reconstruct", "numpy._core.multiarray.scalar"
FROM_BUFFER, DTYPE = "numpy._core.numeric._frombuffer", "numpy.dtype"

_PLAIN_DTYPE = re.compile(r"[<>|=]?[biufcSU]\d+")
_CLASSES: dict[str, type] = {
    "numpy.ndarray": np.ndarray,
    "numpy.matrix": np.matrix,
    "numpy.memmap": np.ndarray,
}
_CLASSES |= {"numpy.recarray": np.recarray, "numpy.rec.recarray": np.recarray}


@dataclass(frozen=True, eq=False)
class ArrayInFile:
    """A large array whose elements were left where they are."""

    offset: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    fortran: bool

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class _Given(NamedTuple):
    data: Any
    dtype: Any
    shape: Any
    order: Any


def is_plain(item: Any) -> bool:
    """Whether it is an array or a scalar of numbers or strings."""
    ours = type(item) is np.ndarray or (isinstance(item, np.generic) and type(item) is item.dtype.type)
    return ours and bool(_PLAIN_DTYPE.fullmatch(item.dtype.str))


def _mark(dtype: DType) -> dict[str, str]:
    return {"bits_of": dtype.name}


def stored_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """What holds it in Paddle's pickles. Paddle takes float8 for int8, and overlooks our mark on that."""
    own = dtypes.find(dtype)
    if own is None or own not in dtypes.BEYOND_NUMPY:
        return dtype
    bits = dtypes.BEYOND_NUMPY[own]
    return np.dtype(bits, metadata=_mark(own)) if own in dtypes.FLOAT8 else np.dtype(bits)


def _given(recipe: Recipe) -> _Given:
    if recipe.kind == SCALAR:
        return _Given(recipe.arguments[1], recipe.arguments[0], (), "C")
    if recipe.kind == FROM_BUFFER:
        data, *rest = recipe.arguments
        return _Given(
            data.arguments[0] if isinstance(data, Recipe) and data.maker == BYTEARRAY else data, *rest
        )
    if recipe.state is None:
        raise ItemError("is an array whose elements are never given")
    shape, dtype, fortran, data = recipe.state[-4:]
    return _Given(data, dtype, shape, "F" if fortran else "C")


def _array(data: Any, dtype: np.dtype[Any], given_shape: Any, order: Any) -> Any:
    shape = limits.sizes(given_shape)
    if not isinstance(dtype, np.dtype):
        raise FormatError("an array has no dtype")
    if isinstance(data, Span):
        found = ArrayInFile(data.offset, dtype, shape, order == "F")
        if data.length != found.nbytes or not dtype.isnative:
            raise FormatError(f"an array of shape {list(shape)} has another length, or is big-endian")
        return found
    if dtype.hasobject:
        if type(data) is not list or len(data) != math.prod(shape):
            raise FormatError(f"an array of shape {list(shape)} has another length")
        return np.fromiter(data, dtype, len(data)).reshape(shape)
    raw = data.encode("latin1") if isinstance(data, str) else data  # Python 2 wrote bytes as text
    return np.frombuffer(raw, dtype).reshape(shape, order=order).astype(dtype.newbyteorder("="))


def plain_array(item: Any) -> Any:
    """What a recipe for an array or a scalar of numbers or strings makes. For anything else, `KEEP`."""
    if type(item) is not Recipe or item.kind not in (RECONSTRUCT, SCALAR, FROM_BUFFER):
        return KEEP
    if item.kind == RECONSTRUCT and item.arguments[0] != Name("numpy", "ndarray"):
        return KEEP
    data, described, shape, order = _given(item)
    code = described.arguments[0] if described.kind == DTYPE else None
    if not isinstance(code, str) or not _PLAIN_DTYPE.fullmatch(code) or isinstance(data, Recipe):
        return KEEP
    dtype = dtype_of(described)
    if item.kind == SCALAR:
        return _array(data, dtype, (), "C")[()] if dtype.itemsize else dtype.type()
    return _array(data, dtype, shape, order)


def dtype_of(recipe: Recipe) -> np.dtype[Any]:
    """The dtypes of its fields must have been made."""
    code = recipe.arguments[0]
    state: Any = recipe.state or (3, "=")
    for own in dtypes.BEYOND_NUMPY:
        marked = code == "i1" and own in dtypes.FLOAT8 and state[8:] == (_mark(own),)
        if marked or code == Name("ml_dtypes", own.name):
            return cast(np.dtype[Any], own.numpy)
    code = "V0" if code == Name("numpy", "record") else code
    if code in ("M8", "m8"):
        unit, count = state[8][1][:2]
        code = code if unit == b"generic" else f"{code}[{count:d}{unit.decode()}]"
    elif code in ("O4", "O8"):
        code = "O"
    elif re.fullmatch(r"V\d+", code):
        if state[2] is not None or state[3] is not None:
            return _compound(*state[2:6])
    elif not _PLAIN_DTYPE.fullmatch(code):
        raise FormatError(f"it holds an array of dtype {code!r:.40}")
    found: np.dtype[Any] = np.dtype(code)
    return found if (ordered := found.newbyteorder(state[1])) == found else ordered


def _compound(repeated: Any, names: Any, fields: Any, itemsize: int) -> np.dtype[Any]:
    formats = [repeated[0]] if repeated else [fields[name][0] for name in names]
    if not all(isinstance(x, np.dtype) and not x.hasobject for x in formats):
        raise FormatError("it holds records with objects in them")
    if repeated:
        return np.dtype((formats[0], limits.sizes(repeated[1])))
    offsets = [fields[name][1] for name in names]
    return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": itemsize})


def array_of(recipe: Recipe) -> Any:
    """Of any dtype, which must have been made, as must the objects that it holds."""
    data, dtype, shape, order = _given(recipe)
    if recipe.kind == SCALAR:
        return _array(data, dtype, shape, order)[()]
    kind = _CLASSES[recipe.arguments[0].path] if recipe.kind == RECONSTRUCT else np.ndarray
    return _array(data, dtype, shape, order).view(kind)


def masked_array_of(recipe: Recipe) -> Array:
    _, shape, dtype, fortran, data, mask, fill = recipe.state
    if dtype.kind not in "biufcMm":  # one value to fill with could be of any size
        raise FormatError("it is not of numbers")
    order = "F" if fortran else "C"
    values, hidden = _array(data, dtype, shape, order), _array(mask, np.dtype(bool), shape, order)
    masked: Array = np.ma.masked_array(values, hidden, fill_value=fill)
    return masked
