"""Samples of attention."""

from typing import Any

import numpy as np

from oarlock.conformance.operands import UNIT, Operand, between, exactly, tensor
from oarlock.conformance.records import case, record
from oarlock.graph import Array
from oarlock.graph.dtypes import bool_
from oarlock.ops.attention import attention


def _heads(batch: int, heads: int, queries: int, keys: int, width: int, out: int) -> list[Operand]:
    shapes = (queries, width), (keys, width), (keys, out)
    return [tensor(batch, heads, *shape, domain=between(-1, 1)) for shape in shapes]


def _attention(
    query: Array, key: Array, value: Array, mask: Any, keep: Any, scale: float, causal: bool
) -> list[Array]:
    odds = np.exp(np.einsum("bhqw,bhkw->bhqk", query, key) * scale)
    if mask is not None:
        odds = odds * (mask if mask.dtype == bool else np.exp(mask))
    odds = np.tril(odds) if causal else odds
    weights = odds / odds.sum(-1, keepdims=True)
    return [np.einsum("bhqk,bhkw->bhqw", weights * (1 if keep is None else keep), value), weights]


_PADDING = exactly(np.arange(7) < np.reshape([4, 7], (2, 1, 1, 1)), bool_, smooth=True)

record(
    attention,
    case(*_heads(2, 3, 7, 19, 8, 18), None, None, scale=0.35, causal=False),
    case(*_heads(1, 2, 35, 35, 16, 16), None, None, scale=0.25, causal=True),
    case(*_heads(2, 2, 5, 7, 4, 4), _PADDING, None, scale=0.5, causal=False),
    case(*_heads(2, 2, 5, 7, 4, 4), tensor(5, 7), tensor(2, 2, 5, 7, domain=UNIT), scale=0.5, causal=True),
    case(*_heads(1, 2, 1, 9, 4, 4), None, None, scale=0.5, causal=False),
    case(*_heads(0, 2, 3, 3, 4, 4), None, None, scale=0.5, causal=False),
    expected=_attention,
    invalid=[
        case(tensor(2, 3, 4), tensor(2, 3, 4), tensor(2, 3, 4), None, None, scale=1.0, causal=False),
        case(*_heads(1, 1, 2, 3, 4, 4), tensor(2, 2), None, scale=1.0, causal=False),
    ],
)
