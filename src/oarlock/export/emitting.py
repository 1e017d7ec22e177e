"""Puts a model file's operations into a graph, as calls of a primitive that is never run."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from oarlock.graph import Primitive, TensorType, Value
from oarlock.graph.dtypes import STORED


class Number(Value):
    """A value that the graph fixes."""

    __slots__ = ("number",)
    number: Any


def _given_types(*operands: TensorType, _types: tuple[TensorType, ...], **attrs: Any) -> Any:
    return _types


def _never_run() -> None:
    raise AssertionError("an operation of a file is only ever written")


WRITTEN = Primitive("written", _given_types, _never_run, STORED)
WRITTEN_EFFECT = Primitive("written", _given_types, _never_run, STORED, effect=True)
serials = itertools.count()  # for the attribute `_serial`, which keeps equal operations from being merged


def emit_all(kind: str, types: Sequence[Any], *operands: Any, **attrs: Any) -> list[Value]:
    """The operation's results, in one flat list. An operand is a value, a list of values, or None.

    A result is a tensor, or several if its type is a list.
    """
    flat = [x for operand in operands for x in (operand if isinstance(operand, list) else [operand]) if x]
    layout = tuple(len(x) if isinstance(x, list) else x and "one" for x in operands)
    op = WRITTEN_EFFECT if kind in ("print", "assert", "define") else WRITTEN
    if any(isinstance(type, list) for type in types):
        attrs["_groups"] = tuple(len(type) if isinstance(type, list) else None for type in types)
        types = [x for type in types for x in (type if isinstance(type, list) else [type])]
    return op.results(*flat, _kind=kind, _layout=layout, _types=tuple(types), **attrs)


def emit(kind: str, result: TensorType | Sequence[TensorType], *operands: Any, **attrs: Any) -> Value:
    """The first of them."""
    return emit_all(kind, (result,) if isinstance(result, TensorType) else result, *operands, **attrs)[0]
