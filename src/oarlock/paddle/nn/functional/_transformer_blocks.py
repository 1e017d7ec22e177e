"""The two halves of a transformer's layer, each as one call, and attention over padded sequences."""

from __future__ import annotations

from typing import Any

from oarlock.paddle._core.arguments import Name, choice, shape_of
from oarlock.paddle._core.call import converted, reshaped
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.functional._attention import Sight, attend, swap_heads
from oarlock.paddle.nn.functional.activation import gelu, relu
from oarlock.paddle.nn.functional.common import dropout, dropout_rate, linear
from oarlock.paddle.nn.functional.norm import layer_norm
from oarlock.paddle.tensor._pieces import concat, stack
from oarlock.paddle.tensor.creation import arange
from oarlock.paddle.tensor.search import where
from oarlock.runtime.tensor.placement import follows_inputs

_MODES = ("upscale_in_train", "downscale_in_infer")


def _require_block(name: str, x: Tensor, mode: str, ring_id: int, *rates: float) -> None:
    shape_of(name, x)
    if x.dtype.kind != "float":
        raise TypeError(f"{name}: x must hold floats, not {x.dtype.name}")
    choice(name, "mode", mode, _MODES)
    for rate in rates:
        dropout_rate(rate)
    if ring_id != -1:
        raise NotImplementedError(f"{name}: Oarlock does not have ring_id; use fleet's parallel layers")


def _normalized(x: Tensor, scale: Tensor | None, bias: Tensor | None, epsilon: float) -> Tensor:
    return layer_norm(x, x._shape[-1:], scale, bias, epsilon)


@follows_inputs
def fused_feedforward(
    x: Tensor, linear1_weight: Tensor, linear2_weight: Tensor, linear1_bias: Tensor | None = None,
    linear2_bias: Tensor | None = None, ln1_scale: Tensor | None = None, ln1_bias: Tensor | None = None,
    ln2_scale: Tensor | None = None, ln2_bias: Tensor | None = None, dropout1_rate: float = 0.5,
    dropout2_rate: float = 0.5, activation: str = "relu", ln1_epsilon: float = 1e-05,
    ln2_epsilon: float = 1e-05, pre_layer_norm: bool = False, training: bool = True,
    mode: str = "upscale_in_train", ring_id: int = -1, add_residual: bool = True, name: Name = None,
) -> Tensor:  # fmt: skip
    """`x + dropout2(linear2(dropout1(activation(linear1(x)))))`, where `activation` is "relu" or "gelu".

    With `pre_layer_norm`, `ln1` normalises what goes into `linear1`. Without, `ln2` normalises the result.
    """
    _require_block("fused_feedforward", x, mode, ring_id, dropout1_rate, dropout2_rate)
    choice("fused_feedforward", "activation", activation, ("relu", "gelu"))
    y = _normalized(x, ln1_scale, ln1_bias, ln1_epsilon) if pre_layer_norm else x
    y = linear(y, linear1_weight, linear1_bias)
    y = dropout(relu(y) if activation == "relu" else gelu(y), dropout1_rate, training=training, mode=mode)
    y = dropout(linear(y, linear2_weight, linear2_bias), dropout2_rate, training=training, mode=mode)
    y = x + y if add_residual else y
    return y if pre_layer_norm else _normalized(y, ln2_scale, ln2_bias, ln2_epsilon)


def _projected(x: Tensor, weight: Tensor, bias: Tensor | None, heads: int, transposed: bool) -> list[Tensor]:
    """The queries, keys and values, with heads first."""
    name = "fused_multi_head_attention"
    batch, length, width = shape_of(name, x, 3)
    if transposed:
        total = shape_of(name, weight, 2)[1]
        if heads <= 0 or total % (3 * heads):
            raise ValueError(f"{name}: num_heads must divide a third of {total} columns, but it is {heads}")
    else:
        three, heads, size, _ = shape_of(name, weight, 4)
        if three != 3:
            raise ValueError(f"{name}: qkv_weight must be [3, heads, head width, width], not {weight.shape}")
        weight = reshaped(weight, total := 3 * heads * size, width).t()
    packed = linear(x, weight, None if bias is None else reshaped(bias, total))
    return [*map(swap_heads, reshaped(packed, batch, length, 3, heads, total // (3 * heads)).unbind(2))]


@follows_inputs
def fused_multi_head_attention(
    x: Tensor, qkv_weight: Tensor, linear_weight: Tensor, pre_layer_norm: bool = False,
    pre_ln_scale: Tensor | None = None, pre_ln_bias: Tensor | None = None, ln_scale: Tensor | None = None,
    ln_bias: Tensor | None = None, pre_ln_epsilon: float = 1e-05, qkv_bias: Tensor | None = None,
    linear_bias: Tensor | None = None, cache_kv: Tensor | None = None, attn_mask: Tensor | None = None,
    dropout_rate: float = 0.5, attn_dropout_rate: float = 0.5, ln_epsilon: float = 1e-05,
    training: bool = True, mode: str = "upscale_in_train", ring_id: int = -1, add_residual: bool = True,
    num_heads: int = -1, transpose_qkv_wb: bool = False, name: Name = None,
) -> Any:  # fmt: skip
    """`x + dropout(linear(self_attention(x)))`, normalised first with `pre_layer_norm`, and else last.

    - `qkv_weight` is `[3, heads, head width, width]`, or with `transpose_qkv_wb` and `num_heads`
      `[width, 3 * heads * head width]`.
    - `attn_mask` is added to the scores, which are `[batch, heads, queries, keys]`.
    - `cache_kv` is `[2, batch, heads, earlier, head width]`. With it, the longer cache is a second result.
    """
    _require_block("fused_multi_head_attention", x, mode, ring_id, dropout_rate, attn_dropout_rate)
    y = _normalized(x, pre_ln_scale, pre_ln_bias, pre_ln_epsilon) if pre_layer_norm else x
    query, *stored = _projected(y, qkv_weight, qkv_bias, num_heads, transpose_qkv_wb)
    if cache_kv is not None:
        stored = [concat(pair, 2) for pair in zip(cache_kv.unbind(0), stored, strict=True)]
    if attn_mask is not None and attn_mask.dtype.kind == "float":
        attn_mask = converted(attn_mask, query.dtype)
    y, *_ = attend([query, *stored], Sight(attn_mask), attn_dropout_rate if training else 0, None)
    if mode == "downscale_in_infer":
        y = y * (1 - attn_dropout_rate)
    y = linear(swap_heads(y).flatten(2), linear_weight, linear_bias)
    y = dropout(y, dropout_rate, training=training, mode=mode)
    y = x + y if add_residual else y
    y = y if pre_layer_norm else _normalized(y, ln_scale, ln_bias, ln_epsilon)
    return y if cache_kv is None else (y, stack(stored))


@follows_inputs
def variable_length_memory_efficient_attention(
    query: Tensor, key: Tensor, value: Tensor, seq_lens: Tensor, kv_seq_lens: Tensor,
    mask: Tensor | None = None, scale: float | None = None, causal: bool = False, pre_cache_length: int = 0,
) -> Tensor:  # fmt: skip
    """Attention over `[batch, heads, length, width]` operands, of which only each sample's first rows count.

    A sample has `seq_lens` queries, and `pre_cache_length + kv_seq_lens` keys. Its other results are zeros.
    `mask` is added to the scores. With `causal`, query `i` sees the keys from 0 to `i`.
    """
    name = "variable_length_memory_efficient_attention"
    (batch, _, queries, _), (_, _, keys, _) = shape_of(name, query, 4), shape_of(name, key, 4)
    if causal and pre_cache_length:
        raise NotImplementedError(f"{name}: Oarlock does not have causal with pre_cache_length")
    counted = reshaped(arange(queries), queries, 1) < reshaped(seq_lens, batch, 1, 1, 1)
    seen = arange(keys) < reshaped(kv_seq_lens, batch, 1, 1, 1) + pre_cache_length
    if mask is not None:
        seen = where(seen, converted(mask, query.dtype), float("-inf"))
    y, *_ = attend([query, key, value], Sight(seen, causal), 0, scale)
    blank = ~counted | (reshaped(kv_seq_lens, batch, 1, 1, 1) + pre_cache_length == 0)
    return y.masked_fill(blank, 0)  # type: ignore[no-any-return]
