"""Multi-head attention."""

from __future__ import annotations

from typing import Any, NamedTuple

from oarlock.graph import dtypes
from oarlock.ops import movement
from oarlock.paddle._core.arguments import shape_of
from oarlock.paddle._core.call import Scalar, call, converted, reshaped
from oarlock.paddle._core.dtypes import DTypeLike, as_dtype
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.functional._attention import Sight, attend, attend_with_weights, swap_heads
from oarlock.paddle.nn.layer.common import Linear
from oarlock.paddle.nn.layer.layers import Layer

__all__ = ["MultiHeadAttention"]


def additive_mask(attn_mask: Tensor | None, dtype: DTypeLike) -> Tensor | None:
    """What to add to scores of that dtype. A bool or integer mask is 1 where a query may look."""
    if attn_mask is None:
        return None
    mask = converted(attn_mask, as_dtype(dtype))
    # A finite penalty, so that a row with nowhere to look is not NaN.
    return (
        mask
        if attn_mask.dtype.kind == "float"
        else (mask - 1) * (1e4 if mask.dtype is dtypes.float16 else 1e9)
    )


class MultiHeadAttention(Layer):
    """Attention with learned projections, in `num_heads` heads of width `embed_dim / num_heads`.

        q, k, v = q_proj(query), k_proj(key), v_proj(value)        each split into heads
        head = softmax(q @ k.T / sqrt(width) + mask) @ v
        y = out_proj(concat(heads))

    - `query`: `[batch, queries, embed_dim]`, which is the result's shape too.
    - `key` and `value`: `[batch, keys, kdim]` and `[batch, keys, vdim]`. Each defaults to `query`.
    - `attn_mask` broadcasts to `[batch, num_heads, queries, keys]`. A float mask is added to the scores. A
      bool or integer one is true where a query may look, the opposite of that of PyTorch's layer.

    `dropout` applies to the attention weights, which `need_weights` returns after the result. To decode step
    by step, pass a `cache` from `gen_cache`: the call then returns the next cache last.

    >>> attention = nn.MultiHeadAttention(16, num_heads=4, need_weights=True)
    >>> query, memory = paddle.ones([2, 5, 16]), paddle.ones([2, 7, 16])
    >>> y, weights = attention(query, memory, memory)
    >>> y.shape, weights.shape
    (paddle.Size([2, 5, 16]), paddle.Size([2, 4, 5, 7]))
    """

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

    def _prepare_qkv(self, query: Tensor, key: Tensor, value: Tensor, cache: Any = None) -> tuple[Any, ...]:
        """The projections, `[batch, heads, length, width]`, and then any cache. Subclasses override it."""
        q = self._heads(self.q_proj(query))
        k, v = cache if isinstance(cache, self.StaticCache) else self.compute_kv(key, value)
        if isinstance(cache, self.Cache):
            k, v = cache = self.Cache(*(call(movement.concat, *pair, axis=2) for pair in zip(cache, (k, v))))
        return (q, k, v) if cache is None else (q, k, v, cache)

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
        key, value = (query if x is None else x for x in (key, value))
        q, k, v, *grown = self._prepare_qkv(query, key, value, cache)
        sight, rate = Sight(additive_mask(attn_mask, q.dtype)), self.dropout if self.training else 0
        y, *more = (attend_with_weights if self.need_weights else attend)((q, k, v), sight, rate, None)
        results = [self.out_proj(reshaped(swap_heads(y), y._shape[0], y._shape[2], self.embed_dim))]
        if self.need_weights:
            results += more
        results += grown
        return results[0] if len(results) == 1 else tuple(results)
