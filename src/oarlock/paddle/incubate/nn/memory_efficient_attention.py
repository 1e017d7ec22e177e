"""Attention under a mask of `attn_bias`."""

from __future__ import annotations

from typing import Any

from oarlock.paddle._core.arguments import shape_of
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.incubate.nn import attn_bias as masks
from oarlock.paddle.nn.functional._attention import scaled_dot_product_attention
from oarlock.paddle.nn.functional.flash_attention import flash_attn_unpadded
from oarlock.runtime.tensor.placement import follows_inputs

__all__ = ["memory_efficient_attention"]


def _has_plain_blocks(mask: Any) -> bool:
    """Flash attention puts the diagonal of an oblong block elsewhere."""
    if type(mask) is masks.BlockDiagonalCausalMask:
        return mask.q_seqinfo.seqstart_py == mask.k_seqinfo.seqstart_py
    return type(mask) is masks.BlockDiagonalMask


@follows_inputs
def memory_efficient_attention(
    query: Tensor, key: Tensor, value: Tensor, attn_bias: Any = None, p: float = 0.0,
    scale: float | None = None, training: bool = True,
) -> Tensor:  # fmt: skip
    """Attention of `[batch, length, heads, width]` operands, with dropout at the rate `p`.

    `attn_bias` is a tensor to add to the scores, or one of the masks in the module of that name.
    """
    batch, queries, _, width = shape_of("memory_efficient_attention", query, 4)
    causal = isinstance(attn_bias, masks.LowerTriangularMask | masks.BlockDiagonalCausalMask)
    if batch == 1 and _has_plain_blocks(attn_bias):
        rows, columns = attn_bias.q_seqinfo, attn_bias.k_seqinfo
        bounds = rows.seqstart, columns.seqstart, rows.max_seqlen, columns.max_seqlen
        scale = int(width) ** -0.5 if scale is None else scale
        y, _ = flash_attn_unpadded(query[0], key[0], value[0], *bounds, scale, p, causal, training=training)
        return y[None]
    if isinstance(attn_bias, masks.LowerTriangularMask):
        attn_bias = getattr(attn_bias, "_bias", None)
    elif isinstance(attn_bias, masks.AttentionBias):
        attn_bias, causal = attn_bias.materialize([int(queries), int(key.shape[1])], query.dtype), False
    return scaled_dot_product_attention(query, key, value, attn_bias, p, causal, training, scale=scale)


__getattr__ = attribute_reader(__name__)
