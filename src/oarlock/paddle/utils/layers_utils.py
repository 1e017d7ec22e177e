"""Nested lists, tuples and dicts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from oarlock.paddle._core.nests import leaves, map_leaves

__all__ = [
    "assert_same_structure", "convert_to_list", "flatten", "is_sequence", "map_structure", "pack_sequence_as",
]  # fmt: skip


def is_sequence(seq: Any) -> bool:
    """Whether it is a list, a tuple or a dict."""
    return isinstance(seq, list | tuple | dict)


def flatten(nest: Any) -> list[Any]:
    """The leaves. Those of a dict come in the order of its keys."""
    return leaves(nest)


def pack_sequence_as(structure: Any, flat_sequence: Sequence[Any]) -> Any:
    """The structure around other leaves."""
    if (count := len(leaves(structure))) != len(flat_sequence):
        raise ValueError(f"pack_sequence_as: the structure has {count} leaves, but got {len(flat_sequence)}")
    supply = iter(flat_sequence)
    return map_leaves(lambda _: next(supply), structure)


def assert_same_structure(nest1: Any, nest2: Any, check_types: bool = True) -> None:
    """Raises `ValueError` unless the two nest alike. With `check_types`, a list is unlike a tuple."""

    def outline(nest: Any) -> Any:
        if isinstance(nest, dict):
            return {key: outline(x) for key, x in nest.items()}
        return (check_types and isinstance(nest, list), *map(outline, nest)) if is_sequence(nest) else None

    if outline(nest1) != outline(nest2):
        shown = [map_leaves(lambda _: ..., nest) for nest in (nest1, nest2)]
        raise ValueError(f"the structures differ: {shown[0]} and {shown[1]}")


def map_structure(func: Callable[..., Any], *structure: Any) -> Any:
    """The first structure, with `func` of the structures' corresponding leaves."""
    return pack_sequence_as(structure[0], [func(*row) for row in zip(*map(leaves, structure), strict=True)])


def convert_to_list(value: Any, n: int, name: str, dtype: type = int) -> list[Any]:
    """`n` numbers, from one or from that many."""
    found = [value] * n if isinstance(value, dtype) else list(value)
    if len(found) != n:
        raise ValueError(f"{name} must be one number or {n}, not {value!r}")
    return found
