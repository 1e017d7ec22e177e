"""Scaled dot-product attention."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

from oarlock.graph import Gradients, Size, Value, sizes
from oarlock.graph.dtypes import FLOATS, bool_, float32, int64
from oarlock.ops.creation import iota, positions
from oarlock.ops.define import broadcast, composite, require
from oarlock.ops.elementwise import equal, exp, to, where, widened
from oarlock.ops.linear import dot
from oarlock.ops.movement import expand, filled, reshape
from oarlock.ops.normalization import softmax
from oarlock.ops.random import dropout
from oarlock.ops.reduction import greatest, sum_


def _masked(scores: Value, mask: Value) -> Value:
    return where(mask, scores, -math.inf) if mask.dtype is bool_ else scores + to(mask, scores.dtype)


def _scores(query: Value, key: Value, mask: Value | None, scale: float, causal: bool) -> Value:
    scores = dot(query, key, False, True) * scale
    if mask is not None:
        scores = _masked(scores, expand(mask, shape=scores.shape))
    return where(positions(scores, 3) <= positions(scores, 2), scores, -math.inf) if causal else scores


@composite(FLOATS)
def attention(
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None,
    keep: Value | None,
    *,
    scale: float,
    causal: bool,
) -> list[Value]:
    """The result and the weights before dropout, for `[batch, heads, length, width]` operands.

    A bool `mask` is true where a query may look; any other is added to the scores. `keep` multiplies the
    weights, which is how dropout gets in.
    """
    require(query.ndim == key.ndim == value.ndim == 4, "query, key and value need four axes")
    weights = softmax(_scores(query, key, mask, scale, causal), axis=3)
    return [dot(weights if keep is None else weights * keep, value), weights]


@attention.gradient
def _attention_grad(
    g: Any,
    out: Sequence[Value],
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None,
    keep: Value | None,
    *,
    scale: float,
    causal: bool,
) -> Gradients:
    (by_result, by_weights), weights = g, out[1]
    by_value = by_keep = None
    if by_result is not None:
        by_value = dot(weights if keep is None else weights * keep, by_result, True)
        by_kept = dot(by_result, value, False, True)
        through, by_keep = (by_kept, None) if keep is None else (by_kept * keep, by_kept * weights)
        by_weights = through if by_weights is None else through + by_weights
    by_scores = weights * (by_weights - sum_(by_weights * weights, axis=(3,), keepdim=True))
    return dot(by_scores, key) * scale, dot(by_scores, query, True) * scale, by_value, by_scores, by_keep


def _for_each_head(x: Value, heads: Size) -> Value:
    batch, own, *rest = x.shape
    if sizes.surely_equal(own, heads):
        return x
    require(sizes.maybe_unequal(own, 0), "needs a head of keys and values")
    grouped = expand(reshape(x, shape=(batch, own, 1, *rest)), shape=(batch, own, heads // own, *rest))
    return reshape(grouped, shape=(batch, heads, *rest))


def _within(mask: Value | None, visible: Value) -> Value:
    if mask is None or mask.dtype is bool_:
        return visible if mask is None else mask & visible
    return _masked(widened(mask) if mask.dtype in FLOATS else to(mask, float32), visible)


@composite(FLOATS)
def flash_attention(
    query: Value, key: Value, value: Value, mask: Value | None, starts: Value | None, ends: Value | None,
    low: Value | None, high: Value | None, rate: Value | None, *, scale: float, causal: bool,
    blind_zeros: bool,
) -> list[Value]:  # fmt: skip
    """`attention` without its weights, so that a device need never hold them all.

    A head of keys or values may serve a run of query heads. A query sees the keys from its `starts` up to its
    `ends`, which are int64 and broadcast to `[batch, heads, queries, 1]`. If it sees none, it gives NaN, or
    zeros with `blind_zeros`. Weights are dropped at the float32 `rate`, under the random key `low`, `high`.

    The other results are each query's greatest score, and its sum of `exp(score - greatest)`. They stay
    apart, since a large penalty in a mask would round the logarithm of that sum away. A device that has only
    `greatest + log(sum)` may give that, and 1.
    """
    require(query.ndim == key.ndim == value.ndim == 4, "query, key and value need four axes")
    key, value = (_for_each_head(x, query.shape[1]) for x in (key, value))
    shape = (*broadcast(query.shape[:2], key.shape[:2]), query.shape[2], key.shape[2])
    columns, keep, seeing = iota(shape=shape[3:], dtype=int64), None, None
    for bound, holds in (starts, operator.ge), (ends, operator.lt):
        if bound is not None:
            require(bound.dtype is int64, "starts and ends must be int64")
            expand(bound, shape=(*shape[:3], 1))  # only to check its shape
            mask = _within(mask, holds(columns, bound))
    if blind_zeros and mask is not None:
        if causal:
            mask, causal = _within(mask, columns <= iota(shape=(shape[2], 1), dtype=int64)), False
        shown = mask if mask.dtype is bool_ else ~equal(to(mask, float32), -math.inf)
        shown = expand(shown, shape=(*shown.shape[:-1], shape[3]))
        seeing = sum_(to(shown, int64), axis=(shown.ndim - 1,), keepdim=True) > 0
        mask = mask | ~seeing if mask.dtype is bool_ else where(seeing, mask, 0)
    if rate is not None:
        require(rate.dtype is float32 and rate.ndim == 0, "the rate must be a float32 number")
        keep = dropout(filled(1, query.dtype, shape), low, high, rate, 1 / (1 - rate), shape=shape)
    result, _ = attention.results(query, key, value, mask, keep, scale=scale, causal=causal)
    scores = _scores(widened(query), widened(key), mask, scale, causal)
    peaks = greatest(scores, (3,))
    results = [result, peaks, sum_(exp(scores - peaks), axis=(3,), keepdim=True)]
    return results if seeing is None else [where(seeing, y, 0) for y in results]


flash_attention.saves_all = True
