"""Objects to recipes, and back. Only the first runs the objects' own code."""

from __future__ import annotations

import contextlib
import copyreg
import importlib
import pickle
import re
import types
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from oarlock.formats import array_recipes, own_classes, stand_ins, value_types
from oarlock.formats.files import FormatError
from oarlock.formats.nests import ATOMS, COLLECTIONS, KEEP, MAPPINGS, ItemError, transform
from oarlock.formats.recipes import Name, Recipe
from oarlock.graph import dtypes

# Is asked about each item first. It gives what takes the item's place, or `KEEP`.
Special = Callable[[Any], Any]

_UNUSUAL = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, re.error)


def taken_apart(root: Any, special: Special) -> Any:
    """Plain data, with a recipe for each other object."""
    return transform(root, lambda x: _part(x) if (found := special(x)) is KEEP else found, True)


def _part(item: Any) -> Any:
    kind = type(item)
    if kind in (*MAPPINGS, *COLLECTIONS, Name) or array_recipes.is_plain(item):
        return KEEP
    if kind is np.ndarray and dtypes.find(item.dtype) in dtypes.BEYOND_NUMPY:
        return KEEP
    if issubclass(kind, stand_ins.StandIn):
        return stand_ins.recipe_of(item)
    if item is type(None):
        return Recipe(Name("builtins", "type"), (None,))
    if issubclass(kind, type | types.FunctionType):
        return _name_of(item, item.__qualname__)
    try:
        reducer = copyreg.dispatch_table.get(kind)
        reduced = reducer(item) if reducer else item.__reduce_ex__(4)
    except (pickle.PicklingError, RuntimeError, TypeError) as error:
        raise ItemError(f"is a {kind.__name__}, which cannot be saved ({error})") from None
    return _name_of(item, reduced) if isinstance(reduced, str) else _recipe(*reduced)


def _recipe(
    maker: Any, arguments: Any, state: Any = None, items: Any = None, entries: Any = None, setter: Any = None
) -> Recipe:
    if setter is not None:
        raise ItemError("has a function that sets its state, which cannot be saved")
    if maker is copyreg.__newobj_ex__ and not arguments[2]:  # type: ignore[attr-defined]
        return _recipe(copyreg.__newobj__, (arguments[0], *arguments[1]), state, items, entries)  # type: ignore[attr-defined]
    if only_new := getattr(maker, "__name__", None) == "__newobj__":
        maker, arguments = arguments[0], arguments[1:]
    return Recipe(maker, arguments, only_new, state, list(items or ()), dict(entries or ()))


def _name_of(item: Any, name: str) -> Name:
    module, found = getattr(item, "__module__", "builtins"), None
    with contextlib.suppress(ImportError, pickle.PicklingError):
        if item is not ...:
            module = pickle.whichmodule(item, name)  # type: ignore[attr-defined]
        found = importlib.import_module(module)
    for step in name.split("."):
        found = getattr(found, step, None)
    if found is not item:
        raise ItemError(f"is {module}.{name}, which cannot be saved, since it is not found under that name")
    if module.startswith("oarlock.paddle"):  # Paddle has the public modules, under its own name
        module = module.removeprefix("oarlock.").partition("._")[0]
    return Name(module, name)


def made(root: Any, special: Special) -> Any:
    """With an object for each recipe: the value itself, or one of the program's own, or a stand-in."""
    return _Maker(special).visit(root)


def _attempt(make: Callable[..., Any], *arguments: Any) -> Any:
    with contextlib.suppress(*_UNUSUAL):
        return make(*arguments)
    return KEEP


def _empty_container(recipe: Recipe) -> Any:
    found = value_types.CONTAINERS[recipe.kind](*recipe.arguments)
    return found if own_classes.can_hold(type(found), recipe) else KEEP


class _Maker:
    """What can be filled is noted while it is empty, so that its contents may lead back to it."""

    def __init__(self, special: Special) -> None:
        self._special = special
        self._done: dict[int, Any] = {}

    def visit(self, item: Any) -> Any:
        if type(item) in ATOMS:
            return item
        if id(item) not in self._done:
            self._done.setdefault(id(item), self._make(item))
        return self._done[id(item)]

    def _all(self, items: Any) -> list[Any]:
        return [self.visit(item) for item in items]

    def _entries(self, entries: dict[Any, Any]) -> dict[Any, Any]:
        found = {self.visit(key): self.visit(item) for key, item in entries.items()}
        if "__array_interface__" in found:  # as an attribute, it has NumPy read from any address
            raise FormatError("it describes an array by its address in memory")
        return found

    def _make(self, item: Any) -> Any:
        kind: Any = type(item)
        if kind is list:
            self._done[id(item)] = items = list[Any]()
            items += self._all(item)
            return items
        if kind in MAPPINGS:
            self._done[id(item)] = entries = kind()
            entries.update(self._entries(item))
            return entries
        if kind in COLLECTIONS:
            return kind(self._all(item))
        found = _attempt(self._special, item) if kind is Recipe else self._special(item)
        if found is KEEP and kind is Name:
            found = own_classes.enum_member(item)
            return value_types.constant_named(item) if found is KEEP else found
        return found if found is not KEEP else self._object(item) if kind is Recipe else item

    def _object(self, given: Recipe) -> Any:
        maker = given.maker if isinstance(given.maker, Name) else self.visit(given.maker)
        recipe = replace(given, maker=maker, arguments=tuple(self._all(given.arguments)))
        if recipe.kind in value_types.VALUES and not recipe.items and not recipe.entries:
            found = _attempt(value_types.VALUES[recipe.kind], replace(recipe, state=self.visit(given.state)))
        else:
            found = _attempt(own_classes.enum_member, recipe)
        if found is not KEEP or id(given) in self._done:
            return found
        found = _attempt(
            _empty_container if recipe.kind in value_types.CONTAINERS else own_classes.empty_for, recipe
        )
        fill: Callable[[Any, Recipe], None] = own_classes.fill
        if found is KEEP:
            found, fill = stand_ins.empty_for(recipe), stand_ins.fill
        self._done[id(given)] = found
        recipe.state = self.visit(given.state)
        recipe.items, recipe.entries = self._all(given.items), self._entries(given.entries)
        fill(found, recipe)
        return found
