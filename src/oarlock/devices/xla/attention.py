"""Attention and its gradient without all the scores at once: by cuDNN, or a block of queries at a time."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from oarlock.devices.xla import cudnn
from oarlock.graph import Graph, Node, TensorType, Value, build, dtypes, inline, types_of
from oarlock.ops.attention import flash_attention
from oarlock.ops.autodiff import gradient_operator, pull_back

OPERATORS = flash_attention, gradient_operator(flash_attention)

_MOST_SCORES = 1 << 26  # that are held at once
_FEWEST_QUERIES = 16  # for cuDNN. Fewer, as in decoding, have hardly more scores than keys
_WIDEST = 128
_PENALTY = -3e4  # hides a key, and does not overflow inside cuDNN

Evaluate = Callable[[Graph, Sequence[Array]], list[Array]]


class _Call(NamedTuple):
    """The operands and attributes of `flash_attention`."""

    query: Array
    key: Array
    value: Array
    mask: Any
    starts: Any
    ends: Any
    low: Any
    high: Any
    rate: Any
    scale: float
    causal: bool
    blind_zeros: bool

    @property
    def scores(self) -> tuple[int, ...]:
        batch = np.broadcast_shapes(self.query.shape[:1], self.key.shape[:1])
        return (*batch, *self.query.shape[1:3], self.key.shape[2])


def claims(node: Node) -> bool:
    """A gradient that starts from the statistics, or leads to the mask, is left to the body."""
    if node.op is flash_attention:
        return True
    by_result, *by_statistics = node.inputs[-3:]
    return by_result is not None and not any(by_statistics) and not any(node.attrs["wanted"][3:])


def lower(node: Node, operands: Sequence[Any], evaluate: Evaluate, fused: bool) -> list[Array]:
    forward = node.op is flash_attention
    call = _Call(*operands[:9], **dict(node.attrs if forward else node.attrs["forward"]))
    by_result = None if forward else operands[-3]
    if fused and _suits_cudnn(call):
        found = _by_cudnn(call, by_result)
    elif math.prod(call.scores) > _MOST_SCORES and call.scores[2] > 1:
        found = _in_blocks(call, by_result, evaluate)
    else:
        found = _at_once(call, by_result, evaluate)
    return found if forward else [by for by, wanted in zip(found, node.attrs["wanted"]) if wanted]


def _at_once(call: _Call, by_result: Array | None, evaluate: Evaluate) -> list[Array]:
    """The body's results or, given the first one's gradient, those of the query, the key and the value."""

    def body(*values: Any) -> list[Any]:
        *operands, by = values
        attrs = dict(zip(call._fields[9:], call[9:]))
        graph = flash_attention.decomposition(types_of(operands), attrs)
        nodes, copies = inline(graph, [x for x in operands if x is not None])
        results: list[Value] = [copies[y] for y in graph.outputs]
        return results if by is None else pull_back(nodes, [(results[0], by)], operands[:3])

    arrays = [*call[:9], by_result]
    types = [None if x is None else TensorType(dtypes.BY_NAME[x.dtype.name], x.shape) for x in arrays]
    return evaluate(build(body, types), [x for x in arrays if x is not None])


def _block(call: _Call, first: Array, count: int) -> _Call:
    """The call for those queries alone."""

    def rows(x: Any) -> Any:
        shared = x is None or x.ndim < 2 or x.shape[-2] == 1
        return x if shared else lax.dynamic_slice_in_dim(x, first, count, x.ndim - 2)

    batch, heads, queries, keys = call.scores
    query, mask, starts, ends, low = map(rows, (call.query, call.mask, call.starts, call.ends, call.low))
    if call.causal:
        own = first + 1 + jnp.arange(count)[:, None]
        ends = own if ends is None else jnp.minimum(ends, own)
    if call.rate is not None:  # each weight keeps its position in the random sequence
        skipped = jnp.arange(batch * heads).reshape(batch, heads, 1, 1) * (queries - count) + first
        low = low + (skipped * keys).astype(low.dtype)
    return call._replace(query=query, mask=mask, starts=starts, ends=ends, low=low, causal=False)


def _in_blocks(call: _Call, by_result: Array | None, evaluate: Evaluate) -> list[Array]:
    queries = call.scores[2]
    count = 1 << max(_MOST_SCORES * queries // math.prod(call.scores), 1).bit_length() - 1
    by_row = 3 if by_result is None else 1  # the results that have a row for each query; the rest are sums

    def results(number: Any) -> tuple[Array, list[Array]]:
        first, by = jnp.minimum(number * count, queries - count), None  # the last block overlaps
        if by_result is not None:
            fresh = first + jnp.arange(count)[:, None] >= number * count
            by = jnp.where(fresh, lax.dynamic_slice_in_dim(by_result, first, count, 2), 0)
        return first, _at_once(_block(call, first, count), by, evaluate)

    def step(turn: Any, totals: list[Array]) -> list[Array]:
        first, found = results(blocks - 1 - turn)  # backwards, so that the overlap is written over
        placed = [lax.dynamic_update_slice_in_dim(x, y, first, 2) for x, y in zip(totals[:by_row], found)]
        return placed + [x + y for x, y in zip(totals[by_row:], found[by_row:])]

    blocks, like = -(-queries // count), jax.eval_shape(results, np.int64(0))[1]
    totals = [jnp.zeros((*y.shape[:2], queries, y.shape[3]), y.dtype) for y in like[:by_row]]
    totals += [jnp.zeros(y.shape, jnp.promote_types(y.dtype, np.float32)) for y in like[by_row:]]
    return lax.fori_loop(np.int64(0), np.int64(blocks), step, totals)  # type: ignore[no-any-return]


def _suits_cudnn(call: _Call) -> bool:
    (batch, _, queries, width), (*_, keys, _) = call.query.shape, call.key.shape
    masked = any(x is not None for x in (call.mask, call.starts, call.ends))
    return (
        dtypes.BY_NAME[call.query.dtype.name] in dtypes.HALVES
        and call.rate is None  # cuDNN has random numbers of its own
        and call.key.shape == call.value.shape
        and call.key.shape[0] == batch
        and 0 not in (*call.query.shape, keys)
        and min(queries, keys) >= _FEWEST_QUERIES
        and width <= _WIDEST
        and width % 8 == 0
        and not (masked and (queries % 2 or keys % 2))
    )


def _mask_for_cudnn(call: _Call) -> tuple[Array | None, Any, Any]:
    """One mask for all that hides keys, what was taken from each of its rows, and which rows see a key."""
    (*_, queries, keys), mask = call.scores, call.mask
    columns, added = jnp.arange(keys), mask is not None and mask.dtype != bool
    shown = [] if mask is None or added else [mask]
    shown += [] if call.starts is None else [columns >= call.starts]
    shown += [] if call.ends is None else [columns < call.ends]
    if not (shown or added):
        return None, 0, True
    shown += [columns <= jnp.arange(queries)[:, None]] if call.causal else []
    visible = functools.reduce(jnp.logical_and, shown, jnp.ones((1, 1, queries, keys), bool))
    if not added:
        seeing = visible.any(3, keepdims=True)
        return visible | ~seeing, 0, seeing
    # A penalty on a whole row changes no weight, but it would round the row's logarithm away.
    bias = jnp.where(visible, mask.astype(np.float32), -np.inf)
    shift = bias.max(3, keepdims=True)
    seeing = shift != -np.inf
    return jnp.where(seeing, jnp.maximum(bias - shift, _PENALTY), 0).astype(call.query.dtype), shift, seeing


def _by_cudnn(call: _Call, by_result: Array | None) -> list[Array]:
    mask, shift, seeing = _mask_for_cudnn(call)
    blind = 0 if call.blind_zeros else np.nan
    attend = functools.partial(cudnn.attend, mask=mask, scale=call.scale, causal=call.causal)
    if by_result is None:
        result, logarithms = attend(*call[:3])
        return [jnp.where(seeing, y, blind) for y in (result, logarithms + shift, jnp.ones_like(logarithms))]
    (_, logarithms), backward = jax.vjp(attend, *call[:3])
    return list(backward((jnp.where(seeing, by_result, blind), jnp.zeros_like(logarithms))))
