"""The halves of a transformer's layer, with the parameters that Paddle's fused kernels take."""

from __future__ import annotations

from typing import Any

from oarlock.paddle._core.arguments import Name, choice
from oarlock.paddle._core.dtypes import get_default_dtype
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._tensor import BadValueError, Tensor
from oarlock.paddle.incubate.nn.functional import fused_feedforward, fused_multi_head_attention
from oarlock.paddle.nn.initializer import Constant
from oarlock.paddle.nn.layer.layers import Layer
from oarlock.paddle.nn.layer.transformer import _convert_param_attr_to_list

__all__ = ["FusedFeedForward", "FusedMultiHeadAttention", "FusedTransformerEncoderLayer"]


class _Half(Layer):
    def __init__(self, nranks: int, ring_id: int, name: Name) -> None:
        super().__init__(dtype=get_default_dtype())
        if (nranks, ring_id) != (1, -1):
            raise NotImplementedError(f"{type(self).__name__}: use fleet's parallel layers for several ranks")
        self.name = name

    def _norm(self, is_used: bool, width: int, scale_attr: Any, bias_attr: Any) -> tuple[Any, Any]:
        if not is_used:
            return None, None
        scale = self.create_parameter([width], scale_attr, default_initializer=Constant(1.0))
        return scale, self.create_parameter([width], bias_attr, is_bias=True)

    def _linear(
        self, shape: list[int], outputs: list[int], weight_attr: Any, bias_attr: Any
    ) -> tuple[Any, Any]:
        weight = self.create_parameter(shape, weight_attr)
        return weight, self.create_parameter(outputs, bias_attr, is_bias=True)


class FusedMultiHeadAttention(_Half):
    """`fused_multi_head_attention`: self-attention with its residual sum and its normalisation."""

    def __init__(
        self, embed_dim: int, num_heads: int, dropout_rate: float = 0.5, attn_dropout_rate: float = 0.5,
        kdim: int | None = None, vdim: int | None = None, normalize_before: bool = False,
        need_weights: bool = False, qkv_weight_attr: Any = None, qkv_bias_attr: Any = None,
        linear_weight_attr: Any = None, linear_bias_attr: Any = None, pre_ln_scale_attr: Any = None,
        pre_ln_bias_attr: Any = None, ln_scale_attr: Any = None, ln_bias_attr: Any = None,
        epsilon: float = 1e-05, nranks: int = 1, ring_id: int = -1, transpose_qkv_wb: bool = False,
        name: Name = None,
    ) -> None:  # fmt: skip
        super().__init__(nranks, ring_id, name)
        title, width = type(self).__name__, embed_dim
        if min(width, num_heads) <= 0 or width % num_heads:
            raise BadValueError(f"{title}: {num_heads} heads do not divide a width of {width}")
        choice(title, "need_weights", need_weights, [False])
        choice(title, "kdim", kdim, [None, width])
        choice(title, "vdim", vdim, [None, width])
        self.embed_dim, self.num_heads, self.head_dim = width, num_heads, width // num_heads
        self.dropout_rate, self.attn_dropout_rate, self._epsilon = dropout_rate, attn_dropout_rate, epsilon
        self.normalize_before, self.transpose_qkv_wb = normalize_before, transpose_qkv_wb
        outputs = [3 * width] if transpose_qkv_wb else [3, num_heads, self.head_dim]
        shape = [width, *outputs] if transpose_qkv_wb else [*outputs, width]
        self.qkv_weight, self.qkv_bias = self._linear(shape, outputs, qkv_weight_attr, qkv_bias_attr)
        last = self._linear([width, width], [width], linear_weight_attr, linear_bias_attr)
        self.linear_weight, self.linear_bias = last
        first = self._norm(normalize_before, width, pre_ln_scale_attr, pre_ln_bias_attr)
        self.pre_ln_scale, self.pre_ln_bias = first
        self.ln_scale, self.ln_bias = self._norm(not normalize_before, width, ln_scale_attr, ln_bias_attr)

    def forward(
        self, query: Tensor, key: Any = None, value: Any = None, attn_mask: Any = None, cache: Any = None
    ) -> Any:
        """As in Paddle, `key` and `value` are not read. With a `cache`, the longer one is a second result."""
        return fused_multi_head_attention(
            query, self.qkv_weight, self.linear_weight, self.normalize_before, self.pre_ln_scale,
            self.pre_ln_bias, self.ln_scale, self.ln_bias, self._epsilon, self.qkv_bias, self.linear_bias,
            cache, attn_mask, self.dropout_rate, self.attn_dropout_rate, self._epsilon, self.training,
            num_heads=self.num_heads, transpose_qkv_wb=self.transpose_qkv_wb,
        )  # fmt: skip


class FusedFeedForward(_Half):
    """`fused_feedforward`: two linear layers with their residual sum and their normalisation."""

    def __init__(
        self, d_model: int, dim_feedforward: int, dropout_rate: float = 0.1, epsilon: float = 1e-05,
        activation: str = "relu", act_dropout_rate: float | None = None, normalize_before: bool = False,
        linear1_weight_attr: Any = None, linear1_bias_attr: Any = None, linear2_weight_attr: Any = None,
        linear2_bias_attr: Any = None, ln1_scale_attr: Any = None, ln1_bias_attr: Any = None,
        ln2_scale_attr: Any = None, ln2_bias_attr: Any = None, nranks: int = 1, ring_id: int = -1,
        name: Name = None,
    ) -> None:  # fmt: skip
        super().__init__(nranks, ring_id, name)
        self._rates = dropout_rate if act_dropout_rate is None else act_dropout_rate, dropout_rate
        self._activation, self._epsilon, self._normalize_before = activation, epsilon, normalize_before
        first = self._linear(
            [d_model, dim_feedforward], [dim_feedforward], linear1_weight_attr, linear1_bias_attr
        )
        second = self._linear([dim_feedforward, d_model], [d_model], linear2_weight_attr, linear2_bias_attr)
        self._linear1_weight, self._linear1_bias, self._linear2_weight, self._linear2_bias = *first, *second
        self._ln1_scale, self._ln1_bias = self._norm(normalize_before, d_model, ln1_scale_attr, ln1_bias_attr)
        self._ln2_scale, self._ln2_bias = self._norm(
            not normalize_before, d_model, ln2_scale_attr, ln2_bias_attr
        )

    def forward(self, src: Tensor, cache: Any = None) -> Tensor:
        return fused_feedforward(
            src, self._linear1_weight, self._linear2_weight, self._linear1_bias, self._linear2_bias,
            self._ln1_scale, self._ln1_bias, self._ln2_scale, self._ln2_bias, *self._rates, self._activation,
            self._epsilon, self._epsilon, self._normalize_before, self.training,
        )  # fmt: skip


class FusedTransformerEncoderLayer(Layer):
    """`FusedMultiHeadAttention`, and then `FusedFeedForward`. A pair of attributes has one for each."""

    def __init__(
        self, d_model: int, nhead: int, dim_feedforward: int, dropout_rate: float = 0.1,
        activation: str = "relu", attn_dropout_rate: float | None = None,
        act_dropout_rate: float | None = None, normalize_before: bool = False, weight_attr: Any = None,
        bias_attr: Any = None,
    ) -> None:  # fmt: skip
        super().__init__()
        weights, biases = (_convert_param_attr_to_list(given, 2) for given in (weight_attr, bias_attr))
        self.fused_attn = FusedMultiHeadAttention(
            d_model, nhead, dropout_rate, dropout_rate if attn_dropout_rate is None else attn_dropout_rate,
            None, None, normalize_before, False, *[weights[0], biases[0]] * 4,
        )  # fmt: skip
        self.ffn = FusedFeedForward(
            d_model, dim_feedforward, dropout_rate, 1e-05, activation, act_dropout_rate, normalize_before,
            *[weights[1], biases[1]] * 2,
        )  # fmt: skip

    def forward(self, src: Tensor, src_mask: Any = None, cache: Any = None) -> Any:
        if cache is None:
            return self.ffn(self.fused_attn(src, attn_mask=src_mask))
        attended, cache = self.fused_attn(src, attn_mask=src_mask, cache=cache)
        return self.ffn(attended), cache


__getattr__ = attribute_reader(__name__)
