"""The operators that Paddle's older files and tools name. Each is declared once, in `legacy.txt`."""

from __future__ import annotations

import functools
import pkgutil
from typing import NamedTuple

from oarlock.graph import OPS, Op
from oarlock.ops.autodiff import Gradient
from oarlock.ops.linear import linear


class LegacyOperator(NamedTuple):
    """The head of `legacy.txt` explains the fields."""

    name: str
    operands: tuple[str, ...] | None
    renamed: dict[str, str]
    results: tuple[str, ...]
    function: str
    operators: tuple[str, ...]
    parts: tuple[str, ...]
    sample: str | None


def _row(line: str) -> LegacyOperator:
    signature, *rest = line.split("; ")
    columns = dict(column.split(": ", 1) for column in rest)
    call, _, results = signature.partition(" -> ")
    name, has_slots, arguments = call.rstrip(")").partition("(")
    items = arguments.replace(",", " ").split()
    function = columns.pop("function", name)
    row = LegacyOperator(
        name,
        tuple(item for item in items if "=" not in item) if has_slots else None,
        dict(item.split("=") for item in items if "=" in item),
        tuple((results or "Out").split(", ")),
        function,
        tuple(columns.pop("operators", function if function in OPS else "-").strip("-").split()),
        tuple(columns.pop("parts", "").split()),
        columns.pop("sample", None),
    )
    assert not columns and OPS.keys() >= {*row.operators, *row.parts}, f"unknown column or operator: {line}"
    return row


@functools.cache
def table() -> list[LegacyOperator]:
    """Read on first use, so that importing costs nothing."""
    text = (pkgutil.get_data(__name__, "legacy.txt") or b"").decode()
    return [_row(line) for line in text.splitlines() if line and not line.startswith("#")]


@functools.cache
def _rows_with(column: str) -> dict[str, list[str]]:
    """For each operator in that column, and its gradient: the names of its rows."""
    found: dict[str, list[str]] = {}
    for row in table():
        for operator in getattr(row, column):
            for suffix in "", "_grad":
                found.setdefault(operator + suffix, []).append(row.name + suffix)
    return found


def legacy_names(operator: str) -> list[str]:
    return _rows_with("operators").get(operator, [operator])


def wholes_of(operator: str) -> list[str]:
    """The legacy operators of which this one is a part."""
    return _rows_with("parts").get(operator, [])


def all_names(op: Op) -> set[str]:
    """Every name under which a precision list may mean this operator. A gradient goes by its operator's."""
    op = op.forward if isinstance(op, Gradient) else op
    return {op.name, *legacy_names(op.name), *["linear_v2", "matmul_v2", "matmul"] * (op is linear)}
