"""A call of the attention kernel, as both tiers describe it. `codegen/fixed/attention.py` has its code."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from oarlock.graph import DType, Node, Shape, Size, TensorType, dtypes, sizes
from oarlock.ops.attention import flash_attention
from oarlock.ops.autodiff import gradient_operator

OPERATORS = flash_attention, gradient_operator(flash_attention)
OPERANDS = 9  # of the operator. Its gradient has the three results after them, and then their gradients.
MASK = 3  # its place among them
HEADS_INSIDE = (0, 2, 1, 3)  # the layout of results, in which a layer's next step wants them
ROW_UNIT = 32  # a task's queries are a multiple of this, and so of any instruction set's panel

_WIDEST = 512  # a task's scratch memory is on the stack
_TILE_ELEMENTS = 32768  # of the queries and results that a task keeps there
_AMPLE_TASKS = 16


class Variant(NamedTuple):
    """What the code is made for. All else is an argument."""

    backward: bool
    dtype: DType
    width: int
    value_width: int
    scale: float
    mask: DType | None
    starts: bool
    ends: bool
    dropout: bool

    @property
    def most_rows(self) -> int:
        return min(max(_TILE_ELEMENTS // (self.width + self.value_width) // ROW_UNIT, 1), 8) * ROW_UNIT


class Call(NamedTuple):
    """The kernel's arguments are its operands, its `results`, `integers`, and three strides of each array."""

    variant: Variant
    results: list[tuple[DType, Shape]]  # each lies as `HEADS_INSIDE` says
    integers: list[Size]
    tasks: Size
    parts: int  # the gradients of keys and values have this many terms, one after another on the first axis


def fits(node: Node) -> bool:
    """Whether the kernel computes this node, whose operator is one of `OPERATORS`."""
    query, key, value, *_ = node.operands
    if query.dtype is dtypes.float64 or any(sizes.surely_equal(x.type.size, 0) for x in node.operands):
        return False
    pairs = (query.shape[0], key.shape[0]), (query.shape[0], value.shape[0]), (key.shape[1], value.shape[1])
    if any(sizes.surely_unequal(*pair) for pair in pairs):
        return False
    if any(sizes.surely_less(_WIDEST, x.shape[3]) for x in (query, value)):
        return False
    if node.op is flash_attention:
        return True
    by_result, *by_statistics = node.inputs[-3:]
    return by_result is not None and not any(by_statistics) and not any(node.attrs["wanted"][3:])


def multiply_adds(node: Node) -> tuple[Size, ...]:
    """As the extents of loops: over batches, heads, queries, keys, and the steps of each pair's products."""
    (*rows, width), (*_, keys, value_width) = node.operands[0].shape, node.operands[2].shape
    steps = width + value_width if node.op is flash_attention else 3 * width + 2 * value_width
    return *rows, keys, steps


def describe(operands: Sequence[TensorType | None], attrs: Mapping[str, Any]) -> Call:
    """`operands` are a node's, with None for an absent one."""
    backward = len(operands) > OPERANDS
    attrs = dict(attrs["forward"]) if backward else attrs
    present, mask = [x for x in operands if x is not None], operands[MASK]
    (query, key, value), dtype = (x.shape for x in present[:3]), present[0].dtype
    (batch, heads, queries, width), (_, key_heads, keys, value_width) = query, value
    starts, ends, dropout = (x is not None for x in operands[MASK + 1 : MASK + 4])
    widths, masked = (int(width), int(value_width)), None if mask is None else mask.dtype
    variant = Variant(backward, dtype, *widths, attrs["scale"], masked, starts, ends, dropout)

    # Each task reads all the keys, so it takes as many queries as leave enough tasks. Only the sizes decide,
    # so the order of a sum does not depend on the number of threads.
    count, length = sizes.example(batch * heads), sizes.example(queries)
    tiles = max(-(-length // variant.most_rows), min(-(-_AMPLE_TASKS // count), length // (2 * ROW_UNIT)))
    share = -(-length // (tiles * ROW_UNIT)) * ROW_UNIT if isinstance(queries, int) else variant.most_rows
    if backward:
        groups = sizes.example(batch * key_heads)
        parts = min(-(-_AMPLE_TASKS // groups), -(-count * length // (groups * variant.most_rows)))
        results = [(dtype, query), *((dtypes.float32, (parts * batch, *x[1:])) for x in (key, value))]
        tasks = batch * key_heads * parts
    else:
        results = [(dtype, (*query[:3], value_width)), *[(dtypes.float32, (*query[:3], 1))] * 2]
        parts, tasks = 1, batch * heads * sizes.ceil_div(queries, share)
    ahead = 0 if attrs["causal"] else keys
    integers = [
        batch,
        heads,
        heads // key_heads,
        queries,
        keys,
        share,
        parts,
        ahead,
        int(attrs["blind_zeros"]),
    ]
    return Call(variant, results, integers, tasks, parts)
