"""Pickles of plain data: numbers, strings, built-in containers and arrays. Reading one runs no code.

NumPy's own constructors are not let in either, since a pickle can make them treat its bytes as pointers.
Stand-ins collect their arguments, and the arrays are made from those afterwards.
"""

from __future__ import annotations

import contextlib
import math
import pickle
import re
from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from oarlock.formats.files import FormatError

_ATOMS = (type(None), bool, int, float, complex, str, bytes)
_COLLECTIONS = (list, tuple, set, frozenset)
MAPPINGS = (dict, OrderedDict)
_PLAIN_DTYPE = re.compile(r"[<>|=]?[biufcSU]\d+")
_LARGE = 1 << 16

KEEP = object()


def transform(root: Any, replace: Callable[[Any, str], Any]) -> Any:
    """A copy of nested containers, with `replace(item, where)` for each item for which that is not `KEEP`."""
    done: dict[int, Any] = {}  # so that what was shared stays shared

    def visit(item: Any, where: str) -> Any:
        if type(item) in _ATOMS:
            return item
        if id(item) not in done:
            done[id(item)] = KEEP
            done[id(item)] = rebuild(item, where)
        if done[id(item)] is KEEP:
            raise ValueError(f"{where} contains itself")
        return done[id(item)]

    def rebuild(item: Any, where: str) -> Any:
        if (replacement := replace(item, where)) is not KEEP:
            return replacement
        if type(item) in MAPPINGS:
            return type(item)(
                (visit(key, f"a key of {where}"), visit(value, f"{where}[{key!r}]"))
                for key, value in item.items()
            )
        if type(item) in _COLLECTIONS:
            return type(item)(visit(value, f"{where}[{n}]") for n, value in enumerate(item))
        return item

    return visit(root, "obj")


def _require_plain(item: Any, where: str) -> Any:
    if type(item) is np.ndarray or isinstance(item, np.generic):
        if not _PLAIN_DTYPE.fullmatch(item.dtype.str):
            raise ValueError(
                f"{where} has dtype {item.dtype}; only arrays of numbers or strings can be loaded"
            )
    elif type(item) not in (*MAPPINGS, *_COLLECTIONS):
        raise ValueError(
            f"{where} is a {type(item).__module__}.{type(item).__qualname__}; only tensors, arrays, numbers,"
            " strings and built-in containers can be loaded without running code"
        )
    return KEEP


def dump(data: Any, file: BinaryIO, protocol: int) -> None:
    """Writes nothing, and raises `ValueError`, if `load` could not read the data back."""
    pickle.dump(transform(data, _require_plain), file, protocol)


class _DType:
    def __init__(self, code: str, *flags: bool) -> None:
        if not _PLAIN_DTYPE.fullmatch(code):
            raise FormatError(f"it holds an array of dtype {code!r}, not of numbers or strings")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    def __init__(self, *placeholders: Any) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, dtype, fortran, data = state[-4:]
        self.array = _from_buffer(data, dtype, shape, "F" if fortran else "C")


class _Span(NamedTuple):
    offset: int
    length: int


@dataclass(frozen=True, eq=False)
class ArrayInFile:
    """A large array whose elements were left where they are."""

    offset: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    fortran: bool


class Inert:
    """Stands for an object of another library. It only keeps what the pickle says of it."""

    kind: str
    arguments: tuple[Any, ...]
    state: Any = None

    def __new__(cls, *arguments: Any) -> Inert:
        made = super().__new__(cls)
        made.arguments = arguments
        return made

    def __setstate__(self, state: Any) -> None:
        self.state = state


def _from_buffer(data: Any, dtype: _DType, shape: tuple[int, ...], order: Any) -> Any:
    if isinstance(data, _Span):
        if data.length != math.prod(shape) * dtype.dtype.itemsize or not dtype.dtype.isnative:
            raise FormatError(f"an array of shape {list(shape)} has another length, or is big-endian")
        return ArrayInFile(data.offset, dtype.dtype, tuple(shape), order == "F")
    raw = data.encode("latin1") if isinstance(data, str) else data  # Python 2 wrote bytes as text
    array = np.frombuffer(raw, dtype.dtype).reshape(shape, order=order)
    return array.astype(array.dtype.newbyteorder("="))


def _scalar(dtype: _DType, data: Any) -> Any:
    return _from_buffer(data, dtype, (), "C")[()] if dtype.dtype.itemsize else dtype.dtype.type()


def _bytes(text: str = "", encoding: str = "latin1") -> bytes:
    return text.encode("latin1")


_ALLOWED: dict[str, Any] = {
    "collections.OrderedDict": OrderedDict,
    "_codecs.encode": _bytes,
    "builtins.bytes": _bytes,
    **{f"builtins.{kind.__name__}": kind for kind in (*_COLLECTIONS, complex)},
    "numpy.dtype": _DType,
    "numpy.ndarray": _Array,
    "numpy._core.multiarray._reconstruct": _Array,
    "numpy._core.multiarray.scalar": _scalar,
    "numpy._core.numeric._frombuffer": _from_buffer,
}


def _allowed(module: str, name: str) -> Any:
    current = module.replace("__builtin__", "builtins").replace("numpy.core.", "numpy._core.")
    if f"{current}.{name}" not in _ALLOWED:
        raise FormatError(f"it refers to {module}.{name}, and loading that could run code")
    return _ALLOWED[f"{current}.{name}"]


class _Unpickler(pickle.Unpickler):
    inert: tuple[str, ...] = ()

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] in self.inert:
            return type(name, (Inert,), {"kind": name})
        return _allowed(module, name)

    def persistent_load(self, name: Any) -> Any:
        return name if self.inert else super().persistent_load(name)


class _Skimmer(pickle._Unpickler):
    """Steps over large arrays' bytes, which protocol 4 keeps outside its frames."""

    find_class = staticmethod(_allowed)
    dispatch = dict(pickle._Unpickler.dispatch)  # noqa: RUF012

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file, encoding="latin1")
        self._file = file

    def _bytes(self: Any, width: int) -> None:
        length, frame = int.from_bytes(self.read(width), "little"), self._unframer.current_frame
        if length < _LARGE or (frame is not None and frame.tell() < len(frame.getbuffer())):
            return self.append(self.read(length))  # type: ignore[no-any-return]
        self.append(_Span(self._file.tell(), length))
        self._file.seek(length, 1)

    dispatch[pickle.BINBYTES[0]] = lambda self: self._bytes(4)  # type: ignore[attr-defined]
    dispatch[pickle.BINBYTES8[0]] = dispatch[pickle.BYTEARRAY8[0]] = lambda self: self._bytes(8)  # type: ignore[attr-defined]


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (FormatError, OSError):
        raise
    except Exception as error:  # pickle documents no limit to what damaged input may raise
        raise FormatError(f"it is cut short, damaged or not a pickle ({error})") from None


def _finished(item: Any, where: str) -> Any:
    if type(item) is _Array:
        return item.array
    return item if type(item) is ArrayInFile else _require_plain(item, where)


def load(file: BinaryIO, skim: bool = False) -> Any:
    """The next pickle in the file. Anything but whole, plain data raises `FormatError`.

    With `skim`, a large array is an `ArrayInFile`.
    """
    with _reading():
        return transform((_Skimmer(file) if skim else _Unpickler(file, encoding="latin1")).load(), _finished)


def load_inert(file: BinaryIO, *packages: str) -> Any:
    """With an `Inert` class for each name from those packages."""
    with _reading():
        unpickler = _Unpickler(file)
        unpickler.inert = packages
        return unpickler.load()
