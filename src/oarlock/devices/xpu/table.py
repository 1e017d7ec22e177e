"""The published tables, and the rows of them that stand behind each operator."""

from __future__ import annotations

import functools
from importlib import resources

from oarlock.ops.legacy import legacy_names, wholes_of

GENERATIONS = (1, 2, 3)

_CODES = {
    "?": "bool", "B": "uint8", "b": "int8", "h": "int16", "i": "int32", "q": "int64", "e": "float16",
    "E": "bfloat16", "f": "float32", "d": "float64",
}  # fmt: skip


@functools.cache
def published(generation: int) -> dict[str, tuple[str, ...]]:
    text = resources.files(__package__).joinpath("published.txt").read_text("ascii")
    rows = [line.split() for line in text.splitlines() if not line.startswith("#")]
    return {row[0]: tuple(map(_CODES.__getitem__, row[generation])) for row in rows if row[generation] != "-"}


@functools.cache
def rows_of(operator: str) -> tuple[str, ...]:
    """The rows, in any generation. An operator that has none runs if its parts do."""
    names = [*legacy_names(operator), *wholes_of(operator)]
    return tuple(name for name in names if any(name in published(n) for n in GENERATIONS))
