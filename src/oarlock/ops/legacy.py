"""The names that Paddle's older tools give to operators: its devices' tables, and its precision lists."""

from __future__ import annotations

# Each operator that has another name than its own, or several. The first is the usual one.
_NAMES = {
    "adaptive_avg_pool2d": "pool2d", "adaptive_max_pool2d": "max_pool2d_with_index pool2d",
    "add": "elementwise_add", "argmax": "arg_max", "argmin": "arg_min", "attention": "flash_attn",
    "avg_pool2d": "pool2d", "batch_norm_training": "batch_norm",
    "bce_with_logits": "sigmoid_cross_entropy_with_logits", "conv2d": "conv2d depthwise_conv2d",
    "conv2d_transpose": "conv2d_transpose depthwise_conv2d_transpose",
    "cross_entropy": "softmax_with_cross_entropy", "divide": "elementwise_div",
    "embedding": "lookup_table_v2", "expand": "expand_v2 expand_as_v2",
    "floor_divide": "elementwise_floordiv", "gather": "gather index_select",
    "gaussian": "gaussian_random", "hardshrink": "hard_shrink", "hardsigmoid": "hard_sigmoid",
    "hardswish": "hard_swish", "hardtanh": "brelu", "index_get": "gather_nd", "iota": "range",
    "linear_interp": "bilinear_interp_v2 bilinear_interp", "log_sigmoid": "logsigmoid",
    "matmul": "matmul_v2 matmul mul bmm", "max": "reduce_max", "max_pool2d": "pool2d max_pool2d_with_index",
    "maximum": "elementwise_max", "mean": "reduce_mean mean", "min": "reduce_min",
    "minimum": "elementwise_min", "multiply": "elementwise_mul",
    "nearest_interp": "nearest_interp_v2 nearest_interp", "nonzero": "where_index",
    "one_hot": "one_hot_v2 one_hot", "pad": "pad pad3d", "pad_from_edges": "pad3d",
    "pow": "elementwise_pow pow", "prod": "reduce_prod", "remainder": "elementwise_mod",
    "reshape": "reshape2 reshape flatten_contiguous_range flatten flatten2 squeeze2 squeeze"
    " unsqueeze2 unsqueeze",
    "set_value": "set_value set_value_with_tensor", "silu": "silu swish",
    "strided_slice": "slice strided_slice", "subtract": "elementwise_sub", "sum": "reduce_sum",
    "tanhshrink": "tanh_shrink", "transpose": "transpose2 transpose", "uniform": "uniform_random",
}  # fmt: skip


def all_names(operator: str) -> set[str]:
    """Every name under which a list of operators may mean this one, or its gradient."""
    name = operator.removesuffix("_grad")
    return {name, *legacy_names(name), *["linear_v2", "matmul_v2", "matmul"] * (name == "linear")}


def legacy_names(operator: str) -> list[str]:
    forward = operator.removesuffix("_grad")
    return [name + operator[len(forward) :] for name in _NAMES.get(forward, forward).split()]
