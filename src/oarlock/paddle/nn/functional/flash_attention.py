"""FlashAttention's interfaces. They are exact, and hold all the scores only if those are asked for.

Operands are `[batch, length, heads, width]`. As in those kernels, the last query lines up with the last key,
and a query that may look nowhere gives zeros.
"""

from __future__ import annotations

import contextlib
import functools
import operator
from typing import Any

from oarlock.graph import sizes
from oarlock.graph.dtypes import float32, int64
from oarlock.paddle._core.arguments import Name, integer, integers, shape_of
from oarlock.paddle._core.call import converted
from oarlock.paddle._core.checks import in_range
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.attention import SDPBackend, sdpa_kernel
from oarlock.paddle.nn.functional._attention import (
    Sight,
    attend,
    attend_with_weights,
    heads_first,
    scaled_dot_product_attention,
    shared_heads,
    swap_heads,
)
from oarlock.paddle.tensor.creation import arange
from oarlock.runtime.tensor.placement import follows_inputs

__all__ = [
    "SDPBackend", "flash_attention", "flash_attn_qkvpacked", "flash_attn_unpadded",
    "flash_attn_varlen_qkvpacked", "flashmask_attention", "scaled_dot_product_attention", "sdp_kernel",
]  # fmt: skip

_Pair = tuple[Tensor, Tensor | None]


def sdp_kernel(
    enable_math: bool = False, enable_flash: bool = True, enable_mem_efficient: bool = True
) -> contextlib.AbstractContextManager[None]:
    """`sdpa_kernel`, with a flag for each backend."""
    return sdpa_kernel(
        [SDPBackend(n) for n, on in enumerate((enable_math, enable_flash, enable_mem_efficient)) if on]
    )


def _rate(name: str, dropout: float, training: bool, fixed_seed_offset: Tensor | None) -> float:
    if training and dropout and fixed_seed_offset is not None:
        raise NotImplementedError(f"{name}: Oarlock does not have fixed_seed_offset; use paddle.seed")
    return dropout if training else 0


def _diagonal(queries: Any, keys: Any, shift: int) -> Any:
    """For each query, the key that lies `shift` places after its own."""
    return arange(queries)[:, None] + (keys - queries + shift)


def causal_sight(queries: Any, keys: Any) -> Sight:
    if sizes.surely_equal(queries, keys) or sizes.surely_equal(queries, 1):
        return Sight(causal=not sizes.surely_equal(queries, 1))
    return Sight(ends=_diagonal(queries, keys, 1), blind_zeros=True)


def _attended(operands: list[Tensor], sight: Sight, rate: float, scale: float | None, weights: bool) -> _Pair:
    y, *more = (attend_with_weights if weights else attend)(operands, sight, rate, scale)
    return swap_heads(y), more[0] if weights else None


@follows_inputs
def flash_attention(
    query: Tensor, key: Tensor, value: Tensor, dropout: float = 0.0, causal: bool = False,
    return_softmax: bool = False, *, fixed_seed_offset: Tensor | None = None, rng_name: str = "",
    training: bool = True, name: Name = None, softmax_scale: float | None = None,
) -> _Pair:  # fmt: skip
    """The result of attention, and its weights or None."""
    operands = heads_first("flash_attention", query, key, value)
    sight = causal_sight(query._shape[1], key._shape[1]) if causal else Sight()
    rate = _rate("flash_attention", dropout, training, fixed_seed_offset)
    return _attended(operands, sight, rate, softmax_scale, return_softmax)


def _unpacked(name: str, qkv: Tensor, rank: int) -> tuple[Tensor, Tensor, Tensor]:
    if shape_of(name, qkv, rank)[-3] < 3:
        raise ValueError(f"{name}: qkv of shape {qkv.shape} has no room for queries, keys and values")
    return qkv[..., :-2, :, :].flatten(-3, -2), qkv[..., -2, :, :], qkv[..., -1, :, :]


def flash_attn_qkvpacked(
    qkv: Tensor, dropout: float = 0.0, causal: bool = False, return_softmax: bool = False, *,
    fixed_seed_offset: Tensor | None = None, rng_name: str = "", training: bool = True, name: Name = None,
) -> _Pair:  # fmt: skip
    """`flash_attention` of `[batch, length, groups + 2, heads, width]`: queries, then keys, then values."""
    return flash_attention(
        *_unpacked("flash_attn_qkvpacked", qkv, 5), dropout, causal, return_softmax,
        fixed_seed_offset=fixed_seed_offset, training=training,
    )  # fmt: skip


class _Packing:
    """Where each sequence lies among the rows of a `[rows, heads, width]` tensor."""

    def __init__(self, name: str, x: Tensor, bounds: Tensor, longest: Any, padded: bool) -> None:
        shape_of(name, bounds, 1)
        bounds = in_range(name, "cu_seqlens", bounds, 0, shape_of(name, x)[0], IndexError)
        self.longest = integer(name, "max_seqlen", longest)
        self.lengths = in_range(name, "each sequence's length", bounds[1:] - bounds[:-1], 0, self.longest)
        self.starts = arange(self.lengths._shape[0]) * self.longest if padded else bounds[:-1]

    def spread(self, x: Tensor) -> Any:
        """`[batch, longest, heads, width]`, with zeros for padding."""
        places = arange(self.longest)
        padding = places >= self.lengths[:, None]
        return x[(self.starts[:, None] + places).masked_fill(padding, 0)].masked_fill(
            padding[..., None, None], 0
        )

    def packed(self, y: Tensor, count: Any) -> Any:
        """The inverse, as that many rows. Those outside every sequence are zeros."""
        rows = arange(count)
        owners = (self.starts[1:] <= rows[:, None]).sum(1)
        places = rows - self.starts[owners]
        outside = (places < 0) | (places >= self.lengths[owners])
        return y[owners, places.masked_fill(outside, 0)].masked_fill(outside[:, None, None], 0)


def _attended_apart(
    name: str,
    operands: Any,
    queries: _Packing,
    keys: _Packing,
    scale: float,
    rate: float,
    causal: bool,
    weights: bool,
) -> _Pair:
    count, *_ = [shape_of(name, x, 3)[0] for x in operands]
    rows = arange(queries.longest)[:, None]
    own, seen = (converted(packing.lengths, int64)[:, None, None, None] for packing in (queries, keys))
    ends = (rows + (seen - own + 1) if causal else seen) * converted(rows < own, int64)
    spread = heads_first(name, queries.spread(operands[0]), *map(keys.spread, operands[1:]))
    y, found = _attended(spread, Sight(ends=ends, blind_zeros=True), rate, scale, weights)
    return queries.packed(y, count), found


@follows_inputs
def flash_attn_unpadded(
    query: Tensor, key: Tensor, value: Tensor, cu_seqlens_q: Tensor, cu_seqlens_k: Tensor, max_seqlen_q: int,
    max_seqlen_k: int, scale: float, dropout: float = 0.0, causal: bool = False, return_softmax: bool = False,
    fixed_seed_offset: Tensor | None = None, rng_name: str = "", training: bool = True, name: Name = None,
) -> _Pair:  # fmt: skip
    """Attention within sequences that lie end to end in `[rows, heads, width]`, between `cu_seqlens`."""
    name = "flash_attn_unpadded"
    packings = (
        _Packing(name, query, cu_seqlens_q, max_seqlen_q, False),
        _Packing(name, key, cu_seqlens_k, max_seqlen_k, False),
    )
    rate = _rate(name, dropout, training, fixed_seed_offset)
    return _attended_apart(name, (query, key, value), *packings, scale, rate, causal, return_softmax)


@follows_inputs
def flash_attn_varlen_qkvpacked(
    qkv: Tensor, cu_seqlens_q: Tensor, cu_seqlens_k: Tensor, max_seqlen_q: int, max_seqlen_k: int,
    scale: float, dropout: float = 0.0, causal: bool = False, return_softmax: bool = False,
    fixed_seed_offset: Tensor | None = None, rng_name: str = "", varlen_padded: bool = True,
    training: bool = True, name: Name = None,
) -> _Pair:  # fmt: skip
    """`flash_attn_unpadded` of packed operands. With `varlen_padded`, each sequence has `max_seqlen` rows."""
    name = "flash_attn_varlen_qkvpacked"
    queries = _Packing(name, qkv, cu_seqlens_q, max_seqlen_q, varlen_padded)
    keys = _Packing(name, qkv, cu_seqlens_k, max_seqlen_k, varlen_padded)
    rate = _rate(name, dropout, training, fixed_seed_offset)
    return _attended_apart(name, _unpacked(name, qkv, 4), queries, keys, scale, rate, causal, return_softmax)


def _hidden_rows(indices: Tensor, queries: Any, keys: Any, causal: bool) -> Any:
    """Where FlashMask's bounds (Wang et al., 2024) hide a key from a query."""
    _, _, columns, count = shape_of("flashmask_attention", indices, 4)
    if not sizes.maybe_equal(columns, keys) or count not in ((1, 2) if causal else (2, 4)):
        raise ValueError(
            f"flashmask_attention: startend_row_indices of shape {indices.shape} do not go with {keys} keys"
            f" and causal={causal}"
        )
    past = [arange(queries, dtype=indices.dtype)[:, None] >= bound for bound in indices[:, :, None].unbind(4)]
    if count == 1:
        return past[0]
    if count == 2:
        return past[0] & ~past[1] if causal else past[0] | ~past[1]
    return (past[0] & ~past[1]) | (past[2] & ~past[3])


@follows_inputs
def flashmask_attention(
    query: Tensor, key: Tensor, value: Tensor, startend_row_indices: Tensor | None = None, *,
    dropout: float = 0.0, causal: bool = False, window_size: Any = None, return_softmax_lse: bool = False,
    return_seed_offset: bool = False, fixed_seed_offset: Tensor | None = None, rng_name: str = "",
    training: bool = True, name: Name = None, softmax_scale: float | None = None,
    block_mask: Tensor | None = None,
) -> Any:  # fmt: skip
    """Attention in which each key is hidden from ranges of queries, given as `[batch, heads, keys, bounds]`.

    With `causal`, the bounds are a range's start and perhaps its end. Without, they are the start of a range
    to the last query and the end of one from the first, or both ends of two ranges. `window_size` is how far
    a query sees back and ahead, and `block_mask` has a 0 for each hidden square of 128.
    """
    name = "flashmask_attention"
    if return_seed_offset:
        raise NotImplementedError(f"{name}: Oarlock does not have return_seed_offset")
    operands = heads_first(name, query, key, value)
    (_, queries, heads, _), keys = query._shape, key._shape[1]

    def for_each_head(mask: Tensor) -> Tensor:
        return mask if sizes.surely_equal(mask._shape[1], 1) else shared_heads(name, mask, heads)

    sight, masks = causal_sight(queries, keys) if causal else Sight(), []
    if window_size is not None:
        reach = integers(name, "window_size", window_size)
        back, ahead = reach[0], min(reach[-1], 0) if causal else reach[-1]
        sight = Sight(starts=_diagonal(queries, keys, -back), ends=_diagonal(queries, keys, ahead + 1))
    if startend_row_indices is not None:
        masks.append(for_each_head(~_hidden_rows(startend_row_indices, queries, keys, causal)))
    if block_mask is not None:
        masks.append(
            for_each_head(block_mask[:, :, arange(queries)[:, None] // 128, arange(keys) // 128] != 0)
        )
    sight = sight._replace(mask=functools.reduce(operator.and_, masks) if masks else None, blind_zeros=True)
    y, peaks, totals = attend(
        operands, sight, _rate(name, dropout, training, fixed_seed_offset), softmax_scale
    )
    if not return_softmax_lse:
        return swap_heads(y)
    return [swap_heads(y), converted((peaks.detach() + totals.detach().log())[..., 0], float32)]
