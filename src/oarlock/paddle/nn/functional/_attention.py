"""Scaled dot-product attention."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from oarlock.graph import TensorType, dtypes
from oarlock.ops import attention, indexing, movement
from oarlock.paddle._core.arguments import shape_of
from oarlock.paddle._core.call import Scalar, call, call_many, reshaped
from oarlock.paddle._core.checks import ids_below, in_range
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.functional.common import dropout, dropout_rate
from oarlock.paddle.tensor.creation import arange, zeros
from oarlock.runtime.capture.control_flow import only_in_training
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.dispatch import filled
from oarlock.runtime.tensor.placement import follows_inputs

__all__ = ["scaled_dot_product_attention", "sparse_attention"]


def swap_heads(x: Tensor) -> Tensor:
    """Between `[batch, length, heads, width]` and `[batch, heads, length, width]`."""
    return call(movement.transpose, x, perm=(0, 2, 1, 3))


class Sight(NamedTuple):
    """Which keys each query may look at, as the operator `flash_attention` has it."""

    mask: Any = None
    causal: bool = False
    starts: Any = None
    ends: Any = None
    blind_zeros: bool = False


def _scale(query: Tensor, scale: float | None) -> float:
    return max(query._shape[3], 1) ** -0.5 if scale is None else float(scale)


def attend(operands: Sequence[Tensor], sight: Sight, rate: float, scale: float | None) -> list[Tensor]:
    """For operands with heads first: the result, each query's greatest score, and its sum of exponentials."""

    def results(*dropping: Scalar | None) -> list[Tensor]:
        return call_many(
            attention.flash_attention, *operands, sight.mask, sight.starts, sight.ends, *dropping,
            scale=_scale(operands[0], scale), causal=sight.causal, blind_zeros=sight.blind_zeros,
        )  # fmt: skip

    if not (rate := dropout_rate(rate)):
        return results(None, None, None)
    y, *statistics = results(*state.random_key(), Scalar(rate, dtypes.float32))
    return [only_in_training(y, lambda: results(None, None, None)[0]), *statistics]


def attend_with_weights(
    operands: Sequence[Tensor], sight: Sight, rate: float, scale: float | None
) -> tuple[Tensor, Tensor]:
    """The result, and the weights after dropout. With `blind_zeros`, the mask can only be a bool one."""
    query, (mask, causal, starts, ends, blind_zeros), keep, blind = operands[0], sight, None, None
    key, value = (shared_heads("attention", x, query._shape[1]) for x in operands[1:])
    for bound, holds in (starts, operator.ge), (ends, operator.lt):
        if bound is not None:
            visible = holds(arange(key._shape[2]), bound)
            mask = visible if mask is None else mask & visible
    if blind_zeros and mask is not None:
        blind = ~mask.any(-1, keepdim=True)
        mask = mask | blind
    if rate:
        ones: Any = filled(1, TensorType(query.dtype, (*query._shape[:3], key._shape[2])), query)
        keep = dropout(ones, rate)
    y, weights = call_many(
        attention.attention, query, key, value, mask, keep, scale=_scale(query, scale), causal=causal
    )
    if blind is not None:
        y, weights = y.masked_fill(blind, 0), weights.masked_fill(blind, 0)
    return y, weights if keep is None else weights * keep


def _require_groups(name: str, own: int, heads: int, enable_gqa: bool = True) -> None:
    if own != heads and (not enable_gqa or not own or heads % own):
        raise ValueError(f"{name}: {heads} query heads cannot share {own} key heads")


def shared_heads(name: str, x: Tensor, heads: int) -> Tensor:
    """`x`, with each of its heads repeated for a group of successive query heads."""
    batch, own, length, width = x._shape
    _require_groups(name, own, heads)
    if own == heads:
        return x
    x = call(
        movement.expand,
        reshaped(x, batch, own, 1, length, width),
        shape=(batch, own, heads // own, length, width),
    )
    return reshaped(x, batch, heads, length, width)


def heads_first(
    name: str, query: Tensor, key: Tensor, value: Tensor, enable_gqa: bool = True
) -> list[Tensor]:
    """The operands of `attend`, from `[batch, length, heads, width]` ones."""
    heads, *shared = [shape_of(name, x, 4)[2] for x in (query, key, value)]
    for own in shared:
        _require_groups(name, own, heads, enable_gqa)
    return [swap_heads(x) for x in (query, key, value)]


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    training: bool = True,
    backend: Any = None,
    scale: float | None = None,
    enable_gqa: bool = True,
    name: str | None = None,
) -> Tensor:
    """`softmax(query @ key.T * scale + mask) @ value` for each head. `scale` defaults to `1 / sqrt(width)`.

    - `query`: `[batch, queries, heads, width]`, and the result likewise. The heads come after the length,
      unlike PyTorch's. The batch axis may be left out.
    - `key` and `value`: `[batch, keys, heads, width]`. With `enable_gqa` they may have fewer heads, each of
      which serves a run of query heads.
    - `attn_mask` broadcasts to `[batch, heads, queries, keys]`. A bool mask is true where a query may look,
      and any other is added to the scores.
    - `is_causal` lets query `i` see keys 0 to `i` alone.

    `dropout_p` applies to the weights if `training`. The device chooses the kernel, whatever `backend` says.
    """
    name = "scaled_dot_product_attention"
    shapes = [shape_of(name, x, 3, 4) for x in (query, key, value)]
    query, key, value = (x if x.ndim == 4 else reshaped(x, 1, *x._shape) for x in (query, key, value))
    operands = heads_first(name, query, key, value, enable_gqa)
    y = swap_heads(
        attend(operands, Sight(attn_mask, bool(is_causal)), dropout_p if training else 0, scale)[0]
    )
    return y if len(shapes[0]) == 4 else reshaped(y, *y._shape[1:])


@follows_inputs
def sparse_attention(
    query: Tensor, key: Tensor, value: Tensor, sparse_csr_offset: Tensor, sparse_csr_columns: Tensor,
    key_padding_mask: Tensor | None = None, attn_mask: Tensor | None = None, name: str | None = None,
) -> Tensor:  # fmt: skip
    """Attention of `[batch, heads, length, width]` operands, where each head's CSR pattern has an entry.

    A 0 in either mask hides a key too. All the scores are computed, so it saves no work.
    """
    batch, heads, length, _ = shape_of("sparse_attention", query, 4)
    count, keys = shape_of("sparse_attention", sparse_csr_columns, 3)[2], key._shape[2]
    offsets = in_range("sparse_attention", "offsets", sparse_csr_offset, 0, count, IndexError)
    # Entries past the last offset fall into a row of their own, which is dropped.
    rows = (offsets[..., 1:, None] <= arange(count)).sum(2)
    columns = ids_below(
        "sparse_attention", "columns", sparse_csr_columns.masked_fill(rows == length, 0), keys
    )
    places = arange(batch)[:, None, None], arange(heads)[:, None], rows, columns
    visible = zeros([batch, heads, length + 1, keys], dtypes.bool_)
    visible = call(indexing.index_put, visible, Scalar(True, dtypes.bool_), *places, axis=0, accumulate=False)
    visible = visible[:, :, :length]
    if key_padding_mask is not None:
        visible = visible & (key_padding_mask[:, None, None] != 0)
    if attn_mask is not None:
        visible = visible & (attn_mask != 0)
    return attend([query, key, value], Sight(visible, blind_zeros=True), 0, None)[0]
