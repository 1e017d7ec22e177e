"""Multi-head attention."""

from __future__ import annotations

from typing import Any, NamedTuple

from oarlock.graph import dtypes
from oarlock.ops import movement
from oarlock.paddle._arguments import shape_of
from oarlock.paddle._dispatch import Scalar, call, converted, reshaped
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.functional.attention import attend, swap_heads
from oarlock.paddle.nn.layer.common import Linear
from oarlock.paddle.nn.layer.layers import Layer

__all__ = ["MultiHeadAttention"]


class MultiHeadAttention(Layer):
    """Attention with learned projections, over `[batch, length, embed_dim]` sequences."""

    class Cache(NamedTuple):
        """The keys and values so far, `[batch, heads, length, width]`. Each call adds to them."""

        k: Tensor
        v: Tensor

    class StaticCache(NamedTuple):
        """Keys and values that are projected once, such as an encoder's."""

        k: Tensor
        v: Tensor

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        kdim: int | None = None,
        vdim: int | None = None,
        need_weights: bool = False,
        weight_attr: Any = None,
        bias_attr: Any = None,
    ) -> None:
        super().__init__()
        if embed_dim < 1 or num_heads < 1 or embed_dim % num_heads:
            raise AssertionError(
                f"MultiHeadAttention: width {embed_dim} does not divide into {num_heads} heads"
            )
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.need_weights = dropout, need_weights
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (
            Linear(width, embed_dim, weight_attr, bias_attr)
            for width in (embed_dim, self.kdim, self.vdim, embed_dim)
        )

    def _heads(self, x: Tensor) -> Tensor:
        batch, length, _ = shape_of("MultiHeadAttention", x, 3)
        return swap_heads(reshaped(x, batch, length, self.num_heads, self.head_dim))

    def compute_kv(self, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """The projected keys and values, `[batch, heads, length, width]`."""
        return self._heads(self.k_proj(key)), self._heads(self.v_proj(value))

    def gen_cache(self, key: Tensor, value: Tensor | None = None, type: Any = Cache) -> Any:
        """A `StaticCache` of the projections; or a `Cache` of the two as given, empty without a value."""
        if type is self.StaticCache:
            return self.StaticCache(*self.compute_kv(key, key if value is None else value))
        if value is not None:
            return self.Cache(key, value)
        shape = (shape_of("gen_cache", key)[0], self.num_heads, 0, self.head_dim)
        return self.Cache(*(call(movement.expand, Scalar(0, key.dtype), shape=shape) for _ in "kv"))

    def forward(
        self,
        query: Tensor,
        key: Tensor | None = None,
        value: Tensor | None = None,
        attn_mask: Tensor | None = None,
        cache: Any = None,
    ) -> Any:
        """The result; then the weights, if they are needed; then the cache, if one was given.

        A bool or integer mask is 1 where a query may look. Any other is added to the scores.
        """
        q = self._heads(self.q_proj(query))
        if isinstance(cache, self.StaticCache):
            k, v = cache
        else:
            k, v = self.compute_kv(query if key is None else key, query if value is None else value)
        if isinstance(cache, self.Cache):
            k, v = cache = self.Cache(*(call(movement.concat, *pair, axis=2) for pair in zip(cache, (k, v))))
        if attn_mask is not None and attn_mask.dtype.kind != "float":
            # A finite penalty, so that a row with nowhere to look is not NaN.
            attn_mask = (converted(attn_mask, dtypes.float32) - 1) * (
                1e4 if q.dtype is dtypes.float16 else 1e9
            )
        y, weights, keep = attend(q, k, v, attn_mask, self.dropout if self.training else 0, False, None)
        results = [self.out_proj(reshaped(swap_heads(y), y._shape[0], y._shape[2], self.embed_dim))]
        if self.need_weights:
            results.append(weights if keep is None else weights * keep)
        if cache is not None:
            results.append(cache)
        return results[0] if len(results) == 1 else tuple(results)
