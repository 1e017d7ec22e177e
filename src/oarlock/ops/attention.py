"""Scaled dot-product attention."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from oarlock.graph import Gradients, Value
from oarlock.graph.dtypes import FLOATS, bool_
from oarlock.ops.creation import positions
from oarlock.ops.define import composite, require
from oarlock.ops.elementwise import to, where
from oarlock.ops.linear import dot
from oarlock.ops.movement import expand
from oarlock.ops.normalization import softmax
from oarlock.ops.reduction import sum_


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
    scores = dot(query, key, False, True) * scale
    if mask is not None:
        mask = expand(mask, shape=scores.shape)
        scores = where(mask, scores, -math.inf) if mask.dtype is bool_ else scores + to(mask, scores.dtype)
    if causal:
        scores = where(positions(scores, 3) <= positions(scores, 2), scores, -math.inf)
    weights = softmax(scores, axis=3)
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
