"""Pickles as plain data: numbers, strings, built-in containers, arrays, and recipes for all other objects.

Reading one runs no code. `objects.py` turns recipes into objects, and objects into recipes.
"""

from __future__ import annotations

import io
import pickle
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, BinaryIO

from oarlock.formats import array_recipes, limits, nests
from oarlock.formats.files import FormatError
from oarlock.formats.nests import COLLECTIONS, KEEP
from oarlock.formats.recipes import Name, Recipe
from oarlock.formats.unpickling import Unpickler


class _Tally:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self.written = file, 0

    def write(self, data: bytes) -> None:
        self._file.write(data)
        self.written += len(data)


_PythonPickler: Any = pickle._Pickler  # whose methods have no declared types


class _Pickler(_PythonPickler):  # type: ignore[misc]
    """Writes a name or a recipe as what it stands for. Python's faster pickler would import each name."""

    def save(self, obj: Any, save_persistent_id: bool = True) -> None:
        if type(obj) not in (Name, Recipe) or id(obj) in self.memo:
            super().save(obj, save_persistent_id)
        elif type(obj) is Name:
            self._save_name(obj)
        else:
            self._save_recipe(obj)

    def _save_name(self, name: Name) -> None:
        outer, _, inner = name.name.rpartition(".")
        if self.proto >= 4:
            self.save(name.module)
            self.save(name.name)
            self.write(pickle.STACK_GLOBAL)
        elif outer:
            self.save(Recipe(Name("builtins", "getattr"), (Name(name.module, outer), inner)))
        else:
            self.write(pickle.GLOBAL + f"{name.module}\n{name.name}\n".encode())
        self.memoize(name)

    def _save_recipe(self, recipe: Recipe) -> None:
        self.save(recipe.maker)
        self.save(recipe.arguments)
        self.write(pickle.NEWOBJ if recipe.only_new else pickle.REDUCE)
        if id(recipe) in self.memo:  # its arguments have led back to it
            self.write(pickle.POP)
            return self.save(recipe)
        self.memoize(recipe)
        entries = [part for entry in recipe.entries.items() for part in entry]
        for parts, opcode in (recipe.items, pickle.APPENDS), (entries, pickle.SETITEMS):
            if parts:
                self.write(pickle.MARK)
                for part in parts:
                    self.save(part)
                self.write(opcode)
        if recipe.state is not None:
            self.save(recipe.state)
            self.write(pickle.BUILD)


def _dump(data: Any, file: Any, protocol: int) -> None:
    try:
        _Pickler(file, protocol).dump(data)
    except RecursionError:
        raise FormatError("an object in it is made from itself") from None


def dump(data: Any, file: BinaryIO, protocol: int) -> None:
    """Raises `ValueError` if `load` could not read the data back."""
    size = nests.unpacked_size(data)
    _dump(data, tally := _Tally(file), protocol)
    limits.require_proportion(size, tally.written)


def dumps(data: Any, protocol: int) -> bytes:
    _dump(data, file := io.BytesIO(), protocol)
    return file.getvalue()


def _bytes(text: str = "", encoding: str = "latin1") -> bytes:
    return text.encode("latin1")


def _collection(kind: type) -> Callable[..., Any]:
    """Only from a list: an array with no elements can have rows without end."""
    return lambda items=(): kind(items if isinstance(items, COLLECTIONS) else None)


def _member(owner: Any, name: Any) -> Any:
    """The older protocols' way to name a class within a class."""
    if type(owner) is Name and type(name) is str:
        return Name(owner.module, f"{owner.name}.{name}")
    return Recipe(Name("builtins", "getattr"), (owner, name))


def _evaluated(*arguments: Any) -> Any:
    """Paddle writes a tensor without a name as `eval("data", {"data": array})`."""
    match arguments:
        case "data", {"data": array}:
            return array
    return Recipe(Name("builtins", "eval"), arguments)


def _reconstructed(kind: Name, base: Name, contents: Any) -> Recipe:
    """The oldest protocols' way to make an object."""
    if base.path == "builtins.dict":
        return Recipe(kind, (), True, entries=dict.copy(contents))
    if base.path == "builtins.list":
        return Recipe(kind, (), True, items=list.copy(contents))
    return Recipe(kind, () if contents is None else (contents,), True)


# A call of `tuple` stays a recipe: that is how Paddle writes a tensor.
_MAKERS: dict[str, Callable[..., Any]] = {
    "collections.OrderedDict": _collection(OrderedDict),
    "_codecs.encode": _bytes,
    "builtins.bytes": _bytes,
    "builtins.complex": complex,
    "builtins.eval": _evaluated,
    "builtins.getattr": _member,
    "copyreg._reconstructor": _reconstructed,
    **{f"builtins.{kind.__name__}": _collection(kind) for kind in (list, set, frozenset)},
}


def load_recipes(file: BinaryIO, skim: bool = False) -> Any:
    """The next pickle in the file. With `skim`, a large array is an `ArrayInFile`, and bytes a `Span`."""
    return nests.transform(Unpickler(file, _MAKERS, skim).load(), array_recipes.plain_array, True)


def _require_plain(item: Any) -> Any:
    if isinstance(item, Name | Recipe):
        name = item.maker if isinstance(item, Recipe) else item
        raise FormatError(f"it refers to {name!r:.200}, and loading that could run code")
    return KEEP


def load_state(file: BinaryIO, package: str) -> Any:
    """The attributes of the file's one object, which must be of a class from that package."""
    if not (isinstance(found := load_recipes(file), Recipe) and found.kind.startswith(f"{package}.")):
        _require_plain(found)
    return found.state


def load(file: BinaryIO) -> Any:
    """For a file that should hold no objects."""
    return nests.transform(load_recipes(file), _require_plain)
