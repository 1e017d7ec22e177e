"""Quantising a linear layer's weights, and multiplying by the result."""

from __future__ import annotations

from typing import Any

from oarlock.graph.dtypes import float32
from oarlock.ops import narrow_weights as ops
from oarlock.paddle._core.arguments import choice, shape_of
from oarlock.paddle._core.call import as_constant, call, call_many, converted
from oarlock.paddle._core.dtypes import DTypeLike, as_dtype
from oarlock.paddle._tensor import Tensor
from oarlock.runtime.tensor.placement import follows_inputs

_BITS = {"weight_only_int8": 8, "weight_only_int4": 4}
_PLAIN = "llm.int8"


def _get_arch_info() -> int:
    """The generation of GPU whose order of weights is meant where no `arch` is given."""
    return 80


def _storage(name: str, bits: int, arch: int | None, group_size: int) -> dict[str, Any]:
    choice(name, "arch", arch, (None, 70, 75, 80, 86, 89, 90, 100))
    choice(name, "group_size", group_size, (-1, 64, 128))
    return {"bits": bits, "group": max(group_size, 0), "blocked": arch != 70}


def _is_plain(name: str, algo: str, group_size: int) -> bool:
    if algo in ("w4a8", "w4afp8"):
        raise NotImplementedError(f"{name}: Oarlock does not have algo={algo!r}")
    choice(name, "algo", algo, (*_BITS, _PLAIN))
    if algo == _PLAIN and group_size != -1:
        raise ValueError(f"{name}: {_PLAIN} has one scale for each column, so group_size must be -1")
    return algo == _PLAIN


def _given(name: str, weight_scale: Tensor | None) -> Tensor:
    if weight_scale is None:
        raise ValueError(f"{name}: needs weight_scale, the second result of weight_quantize")
    return as_constant(weight_scale)


def weight_quantize(
    x: Tensor, algo: str = "weight_only_int8", arch: int | None = None, group_size: int = -1
) -> tuple[Tensor, Tensor]:
    """The int8 codes of the weights `x`, which are `[in, out]`, and their scales.

    The codes are `[out, in]`, or `[out / 2, in]` for `weight_only_int4`. There is a scale for each output,
    or with a `group_size` of 64 or 128, `[ceil(in / group_size), out]` of them. For `llm.int8`, the codes
    are the transposed whole numbers. Otherwise they are shuffled, in one way for `arch=70` and in another
    for all later ones and for None. Then `out` must be a multiple of 16, and `in` of 64.
    """
    plain = _is_plain("weight_quantize", algo, group_size)
    storage = _storage("weight_quantize", _BITS.get(algo, 8), arch, group_size)
    if plain:
        codes, scale = call_many(ops.llm_int8_quantize, as_constant(x))
        return codes, converted(scale, float32)
    codes, scale = call_many(ops.weight_quantize, as_constant(x), **storage)
    return codes, scale


@follows_inputs
def weight_dequantize(
    x: Tensor, scale: Tensor, algo: str = "weight_only_int8", out_dtype: DTypeLike = "float16",
    group_size: int = -1,
) -> Tensor:  # fmt: skip
    """The `[in, out]` weights that the codes `x` stand for. They must not have been made for `arch=70`."""
    shape_of("weight_dequantize", x, 2)
    dtype, scale = as_dtype(out_dtype), as_constant(scale)
    if _is_plain("weight_dequantize", algo, group_size):
        return converted(converted(x, scale.dtype).t() * scale, dtype)
    storage = _storage("weight_dequantize", _BITS[algo], None, group_size)
    return call(ops.weight_dequantize, scale, x, dtype=dtype, **storage)


@follows_inputs
def weight_only_linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, weight_scale: Tensor | None = None,
    weight_dtype: DTypeLike = "int8", arch: int | None = None, group_size: int = -1,
) -> Tensor:  # fmt: skip
    """`x @ w + bias`, where `weight_quantize` made `weight` and `weight_scale` of `w`.

    `weight_dtype` is "int8" or "int4". It, `arch` and `group_size` must say how they were made.
    """
    choice("weight_only_linear", "weight_dtype", weight_dtype, ("int8", "int4"))
    storage = _storage("weight_only_linear", 8 if weight_dtype == "int8" else 4, arch, group_size)
    scale = _given("weight_only_linear", weight_scale)
    return call(ops.weight_only_linear, x, weight, scale, bias, **storage)


@follows_inputs
def llm_int8_linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, weight_scale: Tensor | None = None,
    threshold: float = 6.0,
) -> Tensor:  # fmt: skip
    """`x @ w + bias`, where `weight_quantize(w, "llm.int8")` made `weight` and `weight_scale`.

    A column of `x` is exact if any of its magnitudes exceeds `threshold`. The rest of each row is rounded to
    8 bits. There is no gradient.
    """
    scale = _given("llm_int8_linear", weight_scale)
    operands = as_constant(x), weight, scale, as_constant(bias)
    return call(ops.llm_int8_linear, *operands, threshold=float(threshold))


@follows_inputs
def apply_per_channel_scale(x: Tensor, scales: Tensor) -> Tensor:
    """`x * scales` in the dtype of `x`, with one scale for each place along its last axis."""
    shape_of("apply_per_channel_scale", scales, 1)
    return converted(x * scales, x.dtype)
