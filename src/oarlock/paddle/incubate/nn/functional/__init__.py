"""Functions that Paddle runs as fused kernels. Here they are formulas, which the compiler fuses."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.incubate.nn.functional._experts import cal_aux_loss
from oarlock.paddle.incubate.nn.functional._linear import (
    fused_dropout_add,
    fused_linear,
    fused_linear_activation,
    fused_matmul_bias,
)
from oarlock.paddle.incubate.nn.functional._norms import fused_layer_norm, fused_rms_norm, fused_rms_norm_ext
from oarlock.paddle.incubate.nn.functional._rotary import fused_rotary_position_embedding
from oarlock.paddle.incubate.nn.functional._routing import (
    build_src_rank_and_local_expert_id,
    expand_modality_expert_id,
    int_bincount,
    moe_combine,
    moe_gate_dispatch,
    moe_gate_dispatch_partial_nosoftmaxtopk,
)
from oarlock.paddle.nn.functional._transformer_blocks import (
    fused_feedforward,
    fused_multi_head_attention,
    variable_length_memory_efficient_attention,
)
from oarlock.paddle.nn.functional.activation import swiglu

__all__ = [
    "cal_aux_loss", "fused_dropout_add", "fused_layer_norm", "fused_linear", "fused_linear_activation",
    "fused_matmul_bias", "fused_rms_norm", "fused_rms_norm_ext", "fused_rotary_position_embedding", "swiglu",
    "build_src_rank_and_local_expert_id", "expand_modality_expert_id", "int_bincount",
    "moe_combine", "moe_gate_dispatch", "moe_gate_dispatch_partial_nosoftmaxtopk",
    "fused_feedforward", "fused_multi_head_attention", "variable_length_memory_efficient_attention",
]  # fmt: skip

__getattr__ = attribute_reader(__name__)
