"""The Transformer's encoder and decoder."""

from __future__ import annotations

import copy
import math
from typing import Any

from oarlock.graph.dtypes import int64
from oarlock.ops import creation, elementwise
from oarlock.paddle._core.call import Scalar, call
from oarlock.paddle._core.dtypes import dtype_or_default
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn._param_attr import ParamAttr
from oarlock.paddle.nn.layer._attention import MultiHeadAttention, additive_mask
from oarlock.paddle.nn.layer.activation import activation_named
from oarlock.paddle.nn.layer.common import Dropout, Linear
from oarlock.paddle.nn.layer.container import LayerList
from oarlock.paddle.nn.layer.layers import Layer
from oarlock.paddle.nn.layer.norm import LayerNorm

__all__ = [
    "Transformer", "TransformerDecoder", "TransformerDecoderLayer", "TransformerEncoder",
    "TransformerEncoderLayer",
]  # fmt: skip


# Programs import these two under Paddle's private names.
_convert_attention_mask = additive_mask


def _convert_param_attr_to_list(param_attr: Any, n: int) -> list[Any]:
    """A `ParamAttr` or False for each of `n` parts. Copies of one with a name are numbered."""
    if isinstance(param_attr, list | tuple):
        if len(param_attr) != n:
            raise ValueError(f"a list of attributes needs one for each of {n} parts, not {len(param_attr)}")
        return [ParamAttr._to_attr(attr) for attr in param_attr]
    copies = [copy.copy(ParamAttr._to_attr(param_attr)) for _ in range(n)]
    for number, attr in enumerate(copies):
        if attr and attr.name:
            attr.name += f"_{number}"
    return copies


class _Block(Layer):
    """Attention and then a feed-forward network, each with dropout, a residual and a norm."""

    _attentions: tuple[str, ...]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: Any = None,
        bias_attr: Any = None,
        layer_norm_eps: float = 1e-05,
    ) -> None:
        config = {name: value for name, value in locals().items() if name not in ("self", "__class__")}
        super().__init__()
        self._config, self.normalize_before = config, normalize_before
        self.activation = activation_named(type(self).__name__, activation)
        parts = len(self._attentions) + 1
        weights, biases = (_convert_param_attr_to_list(attr, parts) for attr in (weight_attr, bias_attr))
        rate = dropout if attn_dropout is None else attn_dropout
        for name, weight, bias in zip(self._attentions, weights, biases):
            self.add_sublayer(
                name, MultiHeadAttention(d_model, nhead, rate, weight_attr=weight, bias_attr=bias)
            )
        self.linear1 = Linear(d_model, dim_feedforward, weights[-1], biases[-1])
        self.dropout = Dropout(dropout if act_dropout is None else act_dropout)
        self.linear2 = Linear(dim_feedforward, d_model, weights[-1], biases[-1])
        for part in range(1, parts + 1):
            self.add_sublayer(f"norm{part}", LayerNorm(d_model, layer_norm_eps))
        for part in range(1, parts + 1):
            self.add_sublayer(f"dropout{part}", Dropout(dropout))

    def _attend(
        self,
        attention: Layer,
        norm: Layer,
        dropout: Layer,
        x: Tensor,
        memory: Tensor | None,
        mask: Any,
        cache: Any,
    ) -> tuple[Any, Any]:
        query = norm(x) if self.normalize_before else x
        source = query if memory is None else memory
        if cache is None:
            y = attention(query, source, source, mask)
        else:
            y, cache = attention(query, source, source, mask, cache)
        y = x + dropout(y)
        return y if self.normalize_before else norm(y), cache

    def _feed_forward(self, norm: Layer, dropout: Layer, x: Tensor) -> Any:
        hidden = self.activation(self.linear1(norm(x) if self.normalize_before else x))
        y = x + dropout(self.linear2(self.dropout(hidden)))
        return y if self.normalize_before else norm(y)


class TransformerEncoderLayer(_Block):
    """Self-attention and a feed-forward network, on `[batch, length, d_model]` sequences.

        x = norm1(x + dropout1(self_attn(x, x, x, src_mask)))
        x = norm2(x + dropout2(linear2(dropout(activation(linear1(x))))))

    With `normalize_before`, each line is `x = x + f(norm(x))` in place of `norm(x + f(x))`. `linear1` widens
    to `dim_feedforward`, and `activation` names a function of `nn.functional`. `attn_dropout` is for the
    attention weights and `act_dropout` for the activations, and both default to `dropout`. Masks are as in
    `MultiHeadAttention`.

    With a cache from `gen_cache`, a call also returns the new cache.
    """

    _attentions = ("self_attn",)

    def forward(self, src: Tensor, src_mask: Tensor | None = None, cache: Any = None) -> Any:
        src, cache = self._attend(self.self_attn, self.norm1, self.dropout1, src, None, src_mask, cache)
        src = self._feed_forward(self.norm2, self.dropout2, src)
        return src if cache is None else (src, cache)

    def gen_cache(self, src: Tensor) -> Any:
        """An empty cache for this batch."""
        return self.self_attn.gen_cache(src)


class TransformerDecoderLayer(_Block):
    """Self-attention, attention to `memory` and a feed-forward network.

        x = norm1(x + dropout1(self_attn(x, x, x, tgt_mask)))
        x = norm2(x + dropout2(cross_attn(x, memory, memory, memory_mask)))
        x = norm3(x + dropout3(linear2(dropout(activation(linear1(x))))))

    `tgt` and the result are `[batch, length, d_model]`, and `memory` may have another length. A position sees
    later ones unless `tgt_mask` hides them. `TransformerEncoderLayer` explains the arguments.

    With a cache from `gen_cache`, which is a pair, a call also returns the new cache.
    """

    _attentions = ("self_attn", "cross_attn")

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        cache: Any = None,
    ) -> Any:
        own, static = (None, None) if cache is None else cache
        tgt, own = self._attend(self.self_attn, self.norm1, self.dropout1, tgt, None, tgt_mask, own)
        tgt, static = self._attend(
            self.cross_attn, self.norm2, self.dropout2, tgt, memory, memory_mask, static
        )
        tgt = self._feed_forward(self.norm3, self.dropout3, tgt)
        return tgt if cache is None else (tgt, (own, static))

    def gen_cache(self, memory: Tensor) -> tuple[Any, Any]:
        """An empty cache for self-attention, and the projections of `memory`."""
        static = self.cross_attn.gen_cache(memory, memory, MultiHeadAttention.StaticCache)
        return self.self_attn.gen_cache(memory), static


class _Stack(Layer):
    """The given layer, then new ones built with the same arguments, then an optional norm."""

    def __init__(self, first: Layer, num_layers: int, norm: Layer | None) -> None:
        super().__init__()
        self.layers = LayerList([type(first)(**first._config) if n else first for n in range(num_layers)])
        self.num_layers, self.norm = num_layers, norm

    def _run(self, x: Tensor, cache: Any, *context: Tensor | None) -> Any:
        caches = []
        for n, layer in enumerate(self.layers):
            if cache is None:
                x = layer(x, *context)
            else:
                x, grown = layer(x, *context, cache[n])
                caches.append(grown)
        if self.norm is not None:
            x = self.norm(x)
        return x if cache is None else (x, caches)


class TransformerEncoder(_Stack):
    """`num_layers` encoder layers and then `norm`, on `[batch, length, d_model]` sequences.

    The first is `encoder_layer` itself. The others are made with its arguments and draw their own weights:
    they are not copies. Each gets the same `src_mask`.
    """

    def __init__(self, encoder_layer: Layer, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def forward(self, src: Tensor, src_mask: Tensor | None = None, cache: Any = None) -> Any:
        return self._run(src, cache, src_mask)

    def gen_cache(self, src: Tensor) -> list[Any]:
        """A cache for each layer."""
        return [layer.gen_cache(src) for layer in self.layers]


class TransformerDecoder(_Stack):
    """`num_layers` decoder layers and then `norm`, on `[batch, length, d_model]` sequences.

    The first is `decoder_layer` itself. The others are made with its arguments and draw their own weights:
    they are not copies. Each gets the same `memory` and masks.
    """

    def __init__(self, decoder_layer: Layer, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        cache: Any = None,
    ) -> Any:
        return self._run(tgt, cache, memory, tgt_mask, memory_mask)

    def gen_cache(self, memory: Tensor, do_zip: bool = False) -> list[Any]:
        """A pair of caches for each layer, or with `do_zip` all the first and then all the second."""
        caches = [layer.gen_cache(memory) for layer in self.layers]
        return list(zip(*caches)) if do_zip else caches


def _split_attrs(attr: Any) -> tuple[Any, Any]:
    """For the encoder and the decoder. A list is for self-attention, cross-attention and feed-forward."""
    if not isinstance(attr, list | tuple):
        return attr, attr
    parts = _convert_param_attr_to_list([attr[0]] * (3 - len(attr)) + list(attr), 3)
    return parts[::2], parts


class Transformer(Layer):
    """An encoder and a decoder, each ending in a `LayerNorm`.

        y = decoder(tgt, encoder(src, src_mask), tgt_mask, memory_mask)

    `src` is `[batch, source_length, d_model]`. `tgt` and the result are `[batch, target_length, d_model]`. It
    has no embeddings or position encodings, and is causal only with a `tgt_mask` such as that of
    `generate_square_subsequent_mask`. `TransformerEncoderLayer` explains the arguments.
    """

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: Any = None,
        bias_attr: Any = None,
        custom_encoder: Layer | None = None,
        custom_decoder: Layer | None = None,
    ) -> None:
        super().__init__()
        self.d_model, self.nhead = d_model, nhead
        shared = (
            d_model,
            nhead,
            dim_feedforward,
            dropout,
            activation,
            attn_dropout,
            act_dropout,
            normalize_before,
        )
        encoding, decoding = zip(_split_attrs(weight_attr), _split_attrs(bias_attr))
        if custom_encoder is None:
            first: Layer = TransformerEncoderLayer(*shared, *encoding)
            custom_encoder = TransformerEncoder(first, num_encoder_layers, LayerNorm(d_model))
        if custom_decoder is None:
            first = TransformerDecoderLayer(*shared, *decoding)
            custom_decoder = TransformerDecoder(first, num_decoder_layers, LayerNorm(d_model))
        self.encoder, self.decoder = custom_encoder, custom_decoder

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Tensor | None = None,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
    ) -> Any:
        memory = self.encoder(src, src_mask=src_mask)
        return self.decoder(tgt, memory, tgt_mask=tgt_mask, memory_mask=memory_mask)

    def generate_square_subsequent_mask(self, length: int) -> Tensor:
        """An additive mask that hides later positions."""
        rows, columns = (
            call(creation.iota, shape=shape, dtype=int64) for shape in ((int(length), 1), (int(length),))
        )
        dtype = dtype_or_default(None)
        return call(elementwise.where, rows < columns, Scalar(-math.inf, dtype), Scalar(0, dtype))
