"""FlashAttention's operator, over the one attention that every device gets."""

from __future__ import annotations

from typing import Any

from oarlock.paddle._opset.schema import f32, legacy_only, operator
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn import functional as F
from oarlock.paddle.nn.functional._attention import Sight, attend, heads_first, swap_heads
from oarlock.paddle.nn.functional.flash_attention import causal_sight


@operator()
def flash_attn(
    q: Tensor, k: Tensor, v: Tensor, fixed_seed_offset: Tensor | None, attn_mask: Tensor | None, *,
    dropout: f32 = 0.0, causal: bool = False, return_softmax: bool = False, is_test: bool = False,
    rng_name: str = "",
) -> Any:  # fmt: skip
    """Causal queries are the last of the keys. The other three results serve only Paddle's own gradient."""
    if return_softmax or (fixed_seed_offset is not None and dropout and not is_test):
        raise NotImplementedError("flash_attn: Oarlock has neither return_softmax nor fixed_seed_offset")
    operands = heads_first("flash_attn", q, k, v)
    sight = causal_sight(q._shape[1], k._shape[1]) if causal else Sight()
    y, *_ = attend(operands, sight._replace(mask=attn_mask), 0 if is_test else dropout, None)
    return swap_heads(y), None, None, None


@legacy_only
def sparse_attention(*operands: Any) -> Any:
    return F.sparse_attention(*operands)
