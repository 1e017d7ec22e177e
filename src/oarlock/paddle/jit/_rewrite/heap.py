"""Sees what a block of Python changes in the objects around it, and undoes that.

Variables are no special case: blocks are closures, so each variable is a cell.
"""

from __future__ import annotations

import collections
import functools
import gc
import operator
import zlib
from collections.abc import Callable, Hashable, Iterable, Iterator
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from oarlock.paddle._tensor import Tensor
from oarlock.paddle.jit._rewrite import sources
from oarlock.paddle.jit._rewrite.ownership import is_ours, is_users, is_users_class
from oarlock.paddle.jit._rewrite.unusable import Partial, Unusable
from oarlock.paddle.nn.layer.layers import Layer

Key = tuple[str, Hashable]  # ("item", key), ("attribute", name) or CELL
Contents = dict[Key, Any]
CELL: Key = ("cell", None)

_ATOMS = {type(None), bool, int, float, complex, str, bytes}
_OPEN = (CellType, list, dict, Layer, SimpleNamespace, collections.UserDict, collections.UserList)

_HOLDERS = (
    tuple, collections.deque, enumerate, zip, MethodType, functools.partial, property, staticmethod,
    classmethod,
)  # fmt: skip


@functools.lru_cache(maxsize=4096)
def _layout(kind: type) -> tuple[dict[str, MemberDescriptorType], set[str]]:
    """A class's slots, and the attributes that are only Oarlock's own notes."""
    members = {name: x for base in reversed(kind.__mro__) for name, x in vars(base).items()}
    slots = {name: x for name, x in members.items() if type(x) is MemberDescriptorType and name != "__dict__"}
    notes = {name for name, x in members.items() if type(x) is functools.cached_property and is_ours(x.func)}
    return slots, notes | {"_non_persistable_buffer_names_set", "_static_functions"}


def is_open(thing: object) -> bool:
    """Whether `contents` tells all that there is to know of it."""
    if isinstance(thing, type):
        return is_users_class(thing)
    return isinstance(thing, _OPEN) or (is_users_class(type(thing)) and not isinstance(thing, Tensor))


def _attributes(thing: Any) -> dict[str, Any]:
    if isinstance(thing, type):
        return {name: x for name, x in vars(thing).items() if not name.startswith(("__", "_abc_"))}
    if isinstance(thing, _Globals):  # imports and warnings leave entries of their own
        return {k: x for k, x in vars(thing).items() if not k.startswith("__") and type(x) is not ModuleType}
    slots, notes = _layout(thing.__class__)
    found = {name: x for name, x in getattr(thing, "__dict__", {}).items() if name not in notes}
    for name, slot in slots.items():
        try:
            found[name] = slot.__get__(thing)
        except AttributeError:
            continue
    return found


def contents(thing: Any) -> Contents:
    """Its items and attributes."""
    if type(thing) is CellType:
        try:
            return {CELL: thing.cell_contents}
        except ValueError:
            return {}
    items: Iterable[tuple[Any, Any]] = ()
    if isinstance(thing, dict):
        items = _mapping_type(thing).items(thing)
    elif isinstance(thing, list | tuple):
        items = enumerate((list if isinstance(thing, list) else tuple).__iter__(thing))  # type: ignore[arg-type]
    found: Contents = {("item", key): x for key, x in items}
    return found | {("attribute", name): x for name, x in _attributes(thing).items()}


def _mapping_type(mapping: dict[Any, Any]) -> Any:
    """A subclass's own methods are left out: what they did is in the contents already."""
    return collections.OrderedDict if isinstance(mapping, collections.OrderedDict) else dict


def refill(thing: Any, new: Contents) -> None:
    if type(thing) is CellType:
        thing.cell_contents = new.get(CELL)
        if not new:
            del thing.cell_contents
        return
    items = {key: x for (kind, key), x in new.items() if kind == "item"}
    if isinstance(thing, list):
        list.__setitem__(thing, slice(None), items.values())
    elif isinstance(thing, dict):
        _mapping_type(thing).clear(thing)
        for key, x in items.items():
            _mapping_type(thing).__setitem__(thing, key, x)
    old, attributes = _attributes(thing), {str(name): x for (kind, name), x in new.items() if kind != "item"}
    is_plain = not isinstance(thing, type)
    for name in old.keys() - attributes.keys():
        if is_plain and name not in _layout(thing.__class__)[0]:
            del vars(thing)[name]
        else:
            (object if is_plain else type).__delattr__(thing, name)
    for name, x in attributes.items():
        if name in old and old[name] is x:
            continue
        if is_plain and name not in _layout(thing.__class__)[0]:
            vars(thing)[name] = x
        else:
            (object if is_plain else type).__setattr__(thing, name, x)


def are_identical(a: Contents, b: Contents) -> bool:
    return list(a) == list(b) and all(map(operator.is_, a.values(), b.values()))


def _fingerprint(thing: Any) -> object:
    """For what can change, but cannot be put back as it was. It is None for anything else."""
    if isinstance(thing, Tensor):
        # A write is the trace's business, but `reshape_` gives the tensor another cell.
        return thing._cell, [(name, id(x)) for name, x in vars(thing).items() if not name.startswith("_")]
    if isinstance(thing, np.ndarray | bytearray):
        return np.shape(thing), zlib.crc32(np.asarray(thing).tobytes())
    if isinstance(thing, set | collections.deque):
        return list(map(id, thing))
    if isinstance(thing, Iterator) and not hasattr(thing, "write"):
        frame = getattr(thing, "gi_frame", None)
        place = repr(thing), operator.length_hint(thing), frame and frame.f_lasti
        return place, list(map(id, gc.get_referents(thing)))
    return None


class _Globals:
    """A module's variables, as attributes."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.__dict__ = namespace


@functools.lru_cache(maxsize=4096)
def _names(code: CodeType) -> frozenset[str]:
    return frozenset(name for inner in sources.nested(code) for name in inner.co_names)


class Snapshot:
    """The contents of all that can be reached from some objects, short of libraries' own."""

    def __init__(self, *roots: object) -> None:
        self.things: dict[int, Any] = {}
        self.before: dict[int, Contents] = {}
        self.names: dict[int, str] = {}  # of the variable or attribute that each was found in, for messages
        self._fingerprints: dict[int, object] = {}
        self._watch(("", root) for root in roots)

    def watch_globals(self, function: FunctionType) -> None:
        """Adds those that a function mentions, before it runs."""
        self._watch(self._globals(function))

    def _globals(self, function: FunctionType) -> list[tuple[str, Any]]:
        names, namespaces, found = _names(function.__code__), [function.__globals__], []
        for namespace in namespaces:
            self._note_globals(namespace)
            for name in sorted(names & namespace.keys()):
                found.append((name, x := namespace[name]))
                if type(x) is ModuleType and is_users(vars(x)) and id(vars(x)) not in map(id, namespaces):
                    namespaces.append(vars(x))
        return found

    def _note_globals(self, namespace: dict[str, Any]) -> None:
        if id(namespace) not in self.things:
            self.things[id(namespace)] = holder = _Globals(namespace)
            self.before[id(namespace)] = contents(holder)

    def _watch(self, roots: Iterable[tuple[str, Any]]) -> None:
        waiting = list(roots)
        while waiting:
            name, thing = waiting.pop()
            if type(thing) not in _ATOMS and id(thing) not in self.things:
                self.things[id(thing)], self.names[id(thing)] = thing, name
                waiting += self._note(thing, name)

    def _note(self, thing: Any, name: str) -> list[tuple[str, Any]]:
        """Gives what the thing refers to."""
        if isinstance(thing, Unusable):
            return [(name, thing.value)] if type(thing) is Partial else []
        if type(thing) is FunctionType:
            if is_users(thing.__globals__):  # a property or a constructor runs without `watch_globals`
                self._note_globals(thing.__globals__)
            found = [
                *zip(thing.__code__.co_freevars, thing.__closure__ or ()),
                (name, thing.__defaults__),
                (name, vars(thing)),
            ]
            return found + self._globals(thing) if sources.is_rewritten(thing.__code__) else found
        if not isinstance(thing, Tensor) and is_open(thing):
            self.before[id(thing)] = held = contents(thing)
            found = [(str(key) if kind == "attribute" else name, x) for (kind, key), x in held.items()]
            return [
                *found,
                *((name, x) for x in getattr(thing, "__mro__", ()) if type(thing) is type),
                (name, type(thing)),
            ]
        if (fingerprint := _fingerprint(thing)) is not None:
            self._fingerprints[id(thing)] = fingerprint
        if isinstance(thing, _HOLDERS):
            return [(name, x) for x in gc.get_referents(thing)]
        if type(thing) in (BuiltinMethodType, MethodWrapperType):  # such as a list's `append`
            return [(name, thing.__self__)]
        return [(name, thing.__wrapped__)] if "__wrapped__" in getattr(thing, "__dict__", ()) else []

    def changes(self) -> dict[int, Contents]:
        """The new contents of each thing that has changed."""
        now = ((key, contents(self.things[key])) for key in self.before)
        return {key: new for key, new in now if not are_identical(new, self.before[key])}

    def spoiled(self) -> list[int]:
        """The things whose changes cannot be undone."""
        return [key for key, old in self._fingerprints.items() if _fingerprint(self.things[key]) != old]

    def undo(self) -> dict[int, Contents]:
        """Gives the changes."""
        for key in (changes := self.changes()):
            refill(self.things[key], self.before[key])
        return changes

    def undo_where(self, is_unwanted: Callable[[Any], bool]) -> None:
        """Undoes only the changes that brought in such values."""
        for key, new in self.changes().items():
            old = self.before[key]
            unwanted = {part for part, x in new.items() if old.get(part) is not x and is_unwanted(x)}
            kept = {
                part: old[part] if part in unwanted else new[part]
                for part in new
                if part in old or part not in unwanted
            }
            refill(self.things[key], old if unwanted and isinstance(self.things[key], list) else kept)
