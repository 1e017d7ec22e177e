"""Weights of 8 or 4 bits, and products with them."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.nn.quant.quantized_linear import (
    apply_per_channel_scale,
    llm_int8_linear,
    weight_dequantize,
    weight_only_linear,
    weight_quantize,
)

__all__ = [
    "apply_per_channel_scale", "llm_int8_linear", "weight_dequantize", "weight_only_linear",
    "weight_quantize",
]  # fmt: skip

__getattr__ = attribute_reader(__name__)
