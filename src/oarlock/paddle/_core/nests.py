"""Lists, tuples and dicts, nested in any way."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any


def map_leaves(change: Callable[[Any], Any], nest: Any) -> Any:
    """As in Paddle, a dict's leaves are visited in the order of their keys."""
    if isinstance(nest, dict):
        changed = {key: map_leaves(change, nest[key]) for key in sorted(nest)}
        return {key: changed[key] for key in nest}
    if isinstance(nest, list | tuple):
        items = [map_leaves(change, item) for item in nest]
        return type(nest)(*items) if hasattr(nest, "_fields") else type(nest)(items)
    return change(nest)


def listed(items: Any) -> list[Any]:
    """A list, from a list, a tuple, one item or None."""
    return [] if items is None else list(items) if isinstance(items, list | tuple) else [items]


def leaves(nest: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, nest)
    return found


def refilled(nest: Any, new_leaves: Iterable[Any]) -> Any:
    """The same nest around other leaves. A None stays."""
    supply = iter(new_leaves)
    return map_leaves(lambda leaf: None if leaf is None else next(supply), nest)
