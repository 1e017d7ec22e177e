"""Samples of attention."""

from typing import Any

import numpy as np

from oarlock.conformance.operands import UNIT, Operand, between, exactly, index, scalar, tensor
from oarlock.conformance.records import Case, case, record
from oarlock.devices.reference import Interpreter
from oarlock.graph import Array, TensorType
from oarlock.graph.dtypes import bool_, float32, int32
from oarlock.ops.attention import attention, flash_attention
from oarlock.ops.random import uniform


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


def _uniform(low: Array, high: Array, shape: tuple[int, ...]) -> Array:
    graph = uniform.decomposition([TensorType(int32, ())] * 2, {"shape": shape, "dtype": float32})
    return Interpreter(graph)(low, high)[0]


def _flash_attention(
    query: Array, key: Array, value: Array, mask: Any, starts: Any, ends: Any, low: Any, high: Any, rate: Any,
    scale: float, causal: bool, blind_zeros: bool,
) -> list[Array]:  # fmt: skip
    key, value = (np.repeat(x, query.shape[1] // x.shape[1], 1) for x in (key, value))
    odds, columns = np.exp(np.einsum("bhqw,bhkw->bhqk", query, key) * scale), np.arange(key.shape[2])
    if mask is not None:
        odds = odds * (mask if mask.dtype == bool else np.exp(mask))
    odds = odds * (True if starts is None else columns >= starts) * (True if ends is None else columns < ends)
    odds = np.tril(odds) if causal else odds
    totals, greatest = odds.sum(-1, keepdims=True), odds.max(-1, keepdims=True)
    kept = odds if rate is None else odds * (_uniform(low, high, odds.shape) >= rate) / (1 - rate)
    result = np.einsum("bhqk,bhkw->bhqw", kept / np.where(totals, totals, 1), value)
    greatest = np.where(totals, greatest, 1)
    return [result, np.log(greatest), totals / greatest]


def _with_logarithms(result: Array, peaks: Array, totals: Array) -> list[Array]:
    with np.errstate(all="ignore"):
        return [result, peaks + np.log(totals), np.sign(totals)]


def _flash(
    shape: tuple[int, ...],
    shared: int,
    *more: Operand | None,
    causal: bool = False,
    blind_zeros: bool = False,
) -> Case:
    """`shape` is as for `_heads`, and there are `shared` heads of keys and values."""
    operands = [
        _heads(*shape)[0],
        *_heads(shape[0], shared, *shape[2:])[1:],
        *more,
        *[None] * (6 - len(more)),
    ]
    return case(*operands, scale=0.35, causal=causal, blind_zeros=blind_zeros)


_KEY = scalar(2**31 - 50, int32), scalar(-77, int32)
_SOME_BLIND = exactly(np.arange(7) < np.reshape([0, 7], (2, 1, 1, 1)), bool_, smooth=True)

record(
    flash_attention,
    _flash((2, 4, 7, 19, 8, 18), 2),
    _flash((1, 2, 35, 35, 16, 16), 2, causal=True),
    _flash((2, 2, 5, 7, 4, 4), 1, _PADDING, None, None, *_KEY, scalar(0.5, float32)),
    _flash((2, 2, 5, 7, 4, 4), 2, tensor(5, 7), index(5, 1, below=2), index(2, 1, 5, 1, least=2, below=9)),
    _flash((2, 2, 5, 7, 4, 4), 2, _SOME_BLIND, causal=True, blind_zeros=True),
    _flash((0, 2, 3, 3, 4, 4), 2),
    expected=_flash_attention,
    canonical=_with_logarithms,
    invalid=[_flash((1, 3, 2, 3, 4, 4), 2), _flash((1, 1, 2, 3, 4, 4), 1, None, index(2, 3, below=2))],
)
