"""The published tables, and the rows of them that stand behind each operator."""

from __future__ import annotations

import functools
from importlib import resources

from oarlock.ops.legacy import legacy_names

GENERATIONS = (1, 2, 3)

_CODES = {
    "?": "bool", "B": "uint8", "b": "int8", "h": "int16", "i": "int32", "q": "int64", "e": "float16",
    "E": "bfloat16", "f": "float32", "d": "float64",
}  # fmt: skip

# Paddle has a kernel for these rows, where Oarlock makes them of an operator. So it needs no row of its own.
_ALSO_PART_OF = {
    "add": "scale sum increment", "argsort": "top_k_v2", "bitwise_and": "logical_and",
    "bitwise_not": "logical_not", "bitwise_or": "logical_or", "bitwise_xor": "logical_xor",
    "concat": "stack", "divide": "reciprocal", "expand": "fill_constant tile", "gather": "masked_select",
    "index_get": "masked_select", "index_put": "scatter scatter_nd_add index_add", "max": "reduce_any",
    "min": "reduce_all", "multiply": "scale", "neg": "scale", "not_equal": "isnan_v2",
    "sample_pixels": "grid_sampler deformable_conv deformable_conv_v1",
    "strided_slice": "split unbind unstack", "take_along_axis": "index_sample top_k_v2 argsort",
    "take_rows": "roll",
    "where": "tril_triu", "windows": "unfold conv3d",
}  # fmt: skip


@functools.cache
def published(generation: int) -> dict[str, tuple[str, ...]]:
    text = resources.files(__package__).joinpath("published.txt").read_text("ascii")
    rows = [line.split() for line in text.splitlines() if not line.startswith("#")]
    return {row[0]: tuple(map(_CODES.__getitem__, row[generation])) for row in rows if row[generation] != "-"}


@functools.cache
def rows_of(operator: str) -> tuple[str, ...]:
    """The rows, in any generation. An operator that has none runs if its parts do."""
    forward = operator.removesuffix("_grad")
    wholes = [name + operator[len(forward) :] for name in _ALSO_PART_OF.get(forward, "").split()]
    names = [*legacy_names(operator), *wholes]
    return tuple(name for name in names if any(name in published(n) for n in GENERATIONS))
