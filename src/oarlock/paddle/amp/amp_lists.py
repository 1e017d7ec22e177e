"""Which operators run in half precision and which in float32, under the names of Paddle's older tools."""

from __future__ import annotations

__all__ = ["black_list", "white_list"]

Lists = dict[str, dict[str, set[str]]]

# Sums of products, which hardware speeds up and accumulates in float32.
WHITE = frozenset({"conv2d", "einsum", "flash_attn", "linear_v2", "matmul", "matmul_v2", "mul"})
# Their gradients add many small numbers into one place.
_SCATTERING = frozenset({
    "bicubic_interp_v2", "bilinear_interp_v2", "linear_interp_v2", "lookup_table", "lookup_table_v2",
    "nearest_interp_v2", "scatter", "trilinear_interp_v2",
})  # fmt: skip
# Their results leave float16's range, or lose most of its digits.
_SENSITIVE = frozenset({
    "acos", "asin", "atanh", "cosh", "cross_entropy", "cumprod", "cumsum", "erfinv", "exp", "expm1",
    "group_norm", "huber_loss", "layer_norm", "log", "log_softmax", "mean", "nll_loss", "pow", "reduce_mean",
    "reduce_prod", "reduce_sum", "rsqrt", "sigmoid_cross_entropy_with_logits", "sinh", "softmax",
    "softmax_with_cross_entropy", "softplus", "square", "tan", "tanh_shrink",
})  # fmt: skip
BLACK = {"OD": frozenset[str](), "O1": _SCATTERING | _SENSITIVE, "O2": _SCATTERING}


def white_list() -> Lists:
    """For each dtype and level, the operators that run in half precision."""
    return {dtype: {level: set(WHITE) for level in BLACK} for dtype in ("float16", "bfloat16")}


def black_list() -> Lists:
    """For each dtype and level, the operators that run in float32."""
    return {dtype: {level: set(BLACK[level]) for level in BLACK} for dtype in ("float16", "bfloat16")}
