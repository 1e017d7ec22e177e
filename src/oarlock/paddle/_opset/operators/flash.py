"""FlashAttention's operator, over the one attention that every device gets."""

from __future__ import annotations

import math
from typing import Any

from oarlock import paddle
from oarlock.paddle._opset.schema import f32, operator
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn import functional as F


@operator()
def flash_attn(
    q: Tensor, k: Tensor, v: Tensor, fixed_seed_offset: Tensor | None, attn_mask: Tensor | None, *,
    dropout: f32 = 0.0, causal: bool = False, return_softmax: bool = False, is_test: bool = False,
    rng_name: str = "",
) -> Any:  # fmt: skip
    """Causal queries are the last of the keys. The other three results serve only Paddle's own gradient."""
    if return_softmax or (fixed_seed_offset is not None and dropout and not is_test):
        raise NotImplementedError("flash_attn: Oarlock has neither return_softmax nor fixed_seed_offset")
    queries, keys = q.shape[1], k.shape[1]
    if causal and queries != keys:
        ahead = paddle.arange(keys) > paddle.arange(queries)[:, None] + (keys - queries)
        attn_mask = ~ahead if attn_mask is None else attn_mask.masked_fill(ahead, -math.inf)
    y = F.scaled_dot_product_attention(q, k, v, attn_mask, dropout, causal and queries == keys, not is_test)
    return y, None, None, None
