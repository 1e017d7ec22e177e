"""Scaled dot-product attention."""

from __future__ import annotations

from typing import Any

from oarlock.graph import TensorType
from oarlock.ops import attention, movement
from oarlock.paddle._arguments import shape_of
from oarlock.paddle._dispatch import call, call_many, reshaped
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.functional.common import dropout
from oarlock.runtime.dispatch import filled

__all__ = ["scaled_dot_product_attention"]


def swap_heads(x: Tensor) -> Tensor:
    """Between `[batch, length, heads, width]` and `[batch, heads, length, width]`."""
    return call(movement.transpose, x, perm=(0, 2, 1, 3))


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    p: float,
    causal: bool,
    scale: float | None,
) -> tuple[Tensor, Tensor, Tensor | None]:
    """For operands with heads first: the result, the weights, and what dropout multiplied them by."""
    keep = None
    if p:
        ones: Any = filled(1, TensorType(query.dtype, (*query._shape[:3], key._shape[2])), query)
        keep = dropout(ones, p)
    scale = max(query._shape[3], 1) ** -0.5 if scale is None else float(scale)
    result, weights = call_many(
        attention.attention, query, key, value, mask, keep, scale=scale, causal=causal
    )
    return result, weights, keep


def _shared_heads(x: Tensor, heads: int, enable_gqa: bool) -> Tensor:
    batch, own, length, width = x._shape
    if own == heads:
        return x
    if not enable_gqa or not own or heads % own:
        raise ValueError(f"scaled_dot_product_attention: {heads} query heads cannot share {own} key heads")
    x = call(
        movement.expand,
        reshaped(x, batch, own, 1, length, width),
        shape=(batch, own, heads // own, length, width),
    )
    return reshaped(x, batch, heads, length, width)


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
    """`softmax(query @ key.T * scale + mask) @ value`, on `[batch, length, heads, width]` operands.

    A bool mask is true where a query may look. The device chooses the kernel, whatever `backend` says.
    """
    shapes = [shape_of("scaled_dot_product_attention", x, 3, 4) for x in (query, key, value)]
    query, key, value = (
        swap_heads(x if len(shape) == 4 else reshaped(x, 1, *shape))
        for x, shape in zip((query, key, value), shapes)
    )
    key, value = (_shared_heads(x, query._shape[1], enable_gqa) for x in (key, value))
    y = swap_heads(
        attend(query, key, value, attn_mask, dropout_p if training else 0, bool(is_causal), scale)[0]
    )
    return y if len(shapes[0]) == 4 else reshaped(y, *y._shape[1:])
