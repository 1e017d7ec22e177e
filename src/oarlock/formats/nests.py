"""Walks over nested containers and recipes, which may share their parts, be too deep or contain themselves.

An object may lead back to itself, as a child does through its parent. Containers alone may not.
"""

from __future__ import annotations

import reprlib
from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import Any

from oarlock.formats import limits
from oarlock.formats.recipes import Name, Recipe

MAPPINGS = (dict, OrderedDict)
COLLECTIONS = (list, tuple, set, frozenset)
ATOMS = frozenset((type(None), bool, int, float, complex, str, bytes))
KEEP = object()

_TEXTS = frozenset((str, bytes))
_ITEM_BYTES = 64  # about what an object takes in memory


class ItemError(ValueError):
    """Says what an item is or has. `transform` puts the item's place in front."""


class _Attribute(str):
    """A step to a part of an object."""


def transform(root: Any, replace: Callable[[Any], Any], within_objects: bool = False) -> Any:
    """A copy, with `replace(item)` for each item for which that is not `KEEP`. Numbers and text stay.

    With `within_objects`, it goes on into recipes, those that `replace` gives included.
    """
    done: dict[int, tuple[Any, Any]] = {}  # what was shared stays shared; the item is held for its id's sake
    entered: dict[int, int] = {}  # for each container on the way, how many objects are around it
    way: list[Any] = []

    def visit(item: Any, step: Any, objects: int) -> Any:
        if type(item) in ATOMS:
            return item
        limits.require_depth(len(way))
        way.append(step)
        if entered.get(id(item)) == objects:
            raise ItemError("contains itself")
        if id(item) not in done:
            done.setdefault(id(item), (item, rebuild(item, objects)))
        way.pop()
        return done[id(item)][1]

    def rebuild(item: Any, objects: int) -> Any:
        found = item if (replacement := replace(item)) is KEEP else replacement
        if within_objects and type(found) is Recipe:
            done[id(item)] = item, (copy := Recipe(None, only_new=found.only_new))
            return fill(copy, found, objects + 1)
        if replacement is not KEEP or (kind := type(item)) not in (*MAPPINGS, *COLLECTIONS):
            return found
        entered[id(item)], new = objects, kind()
        if kind is list or kind in MAPPINGS:
            done[id(item)] = item, new
        if kind in MAPPINGS:
            new.update([(visit(key, key, objects), visit(x, key, objects)) for key, x in item.items()])
        else:
            parts = [visit(x, n, objects) for n, x in enumerate(item)]
            new = new.__iadd__(parts) if kind is list else kind(parts)
        entered.pop(id(item), None)
        return new

    def fill(copy: Recipe, given: Recipe, objects: int) -> Recipe:
        copy.maker = visit(given.maker, _Attribute("__class__"), objects)
        copy.arguments = tuple(visit(x, n, objects) for n, x in enumerate(given.arguments))
        copy.state = visit(given.state, _Attribute("__dict__"), objects)
        copy.items = [visit(x, n, objects) for n, x in enumerate(given.items)]
        copy.entries = {visit(key, key, objects): visit(x, key, objects) for key, x in given.entries.items()}
        return copy

    try:
        return visit(root, None, 0)
    except ItemError as error:
        steps = (f".{x}" if type(x) is _Attribute else f"[{_STEP.repr(x)}]" for x in way[1:])
        raise ValueError(f"obj{''.join(steps)} {error}") from None
    finally:
        done.clear()  # these functions refer to each other, and would hold it all until a collection


_STEP = reprlib.Repr()
_STEP.maxstring = 200


def _parts(item: Any) -> Iterable[Any]:
    if isinstance(item, dict):
        return (*item, *item.values())
    if isinstance(item, Recipe | Name):
        return item.parts() if isinstance(item, Recipe) else (item.module, item.name)
    return item if isinstance(item, COLLECTIONS) else ()


def unpacked_size(root: Any) -> int:
    """About the bytes that it would take if nothing in it were shared. A nest that is too deep raises."""
    known: dict[int, tuple[int, int]] = {}
    entered: dict[int, int] = {}

    def measure(item: Any, depth: int, objects: int) -> tuple[int, int]:
        """Its size, and how far down it goes."""
        if (kind := type(item)) in ATOMS:
            extra = item.bit_length() // 8 if kind is int else len(item) if kind in _TEXTS else 0
            return _ITEM_BYTES + extra, 0
        if id(item) not in known:
            if entered.setdefault(id(item), objects) < objects:
                return _ITEM_BYTES, 0  # an object has led back to it
            limits.require_depth(depth)
            size, height = _ITEM_BYTES + getattr(item, "nbytes", 0), 0
            for part in _parts(item):
                own, below = measure(part, depth + 1, objects + (kind is Recipe))
                size, height = size + own, max(height, below + 1)
            known[id(item)] = size, height
        limits.require_depth(depth + known[id(item)][1])
        return known[id(item)]

    return measure(root, 0, 0)[0]


def require_shallow(root: Any) -> None:
    unpacked_size(root)
