"""The operators of quantised models. The whole numbers that they make are held in floats.

A scale is the magnitude that the greatest whole number stands for. One step up or down shows in a model's
answers, so the products here are taken in Paddle's order. In a model that was saved for inference, stored
scales never change, even in training.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock import paddle
from oarlock.graph import DType, dtypes
from oarlock.ops import quantization
from oarlock.paddle._core.call import call, converted, widened
from oarlock.paddle._opset.schema import Legacy, f32, i32, i32s, legacy_only, operator
from oarlock.paddle._tensor import Tensor

_TO_EVEN, _AWAY_FROM_ZERO = 0, 1  # where a half goes
_GREATEST_FLOAT8 = (448, 57344)


def _greatest(bits: int) -> int:
    if not 1 <= bits <= 32:
        raise ValueError(f"a quantised number cannot have {bits} bits")
    return (1 << bits - 1) - 1


def _along(scale: Tensor, x: Tensor, axis: int) -> Any:
    """A negative axis means one scale for all."""
    return scale.reshape([] if axis < 0 else [x._shape[axis], *[1] * (x.ndim - axis - 1)])


def _magnitude(x: Tensor, axis: int = -1) -> Any:
    lines = x.detach().unsqueeze(0) if axis < 0 else x.detach().moveaxis(axis, 0)
    return lines.reshape([lines._shape[0], -1]).abs().max(1)


def _whole(x: Tensor, scale: Tensor, greatest: int, round_type: int) -> Any:
    if round_type not in (_TO_EVEN, _AWAY_FROM_ZERO):
        raise NotImplementedError(f"Oarlock does not have round_type {round_type}")
    x, scale = widened(x), converted(scale, widened(x).dtype)
    return call(quantization.quantize, x, scale, greatest=greatest, to_even=round_type == _TO_EVEN)


def _restored(whole: Tensor, scale: Tensor, greatest: float, dtype: DType) -> Any:
    wide = (converted(x, dtypes.accumulator(dtype)) for x in (whole, scale))
    return converted(call(quantization.dequantize, *wide, greatest=greatest), dtype)


def _quantized(x: Tensor, scale: Tensor, axis: int, greatest: int, round_type: int) -> Any:
    return converted(_whole(x, _along(scale, x, axis), greatest, round_type), x.dtype)


def _rounded(x: Tensor, scale: Tensor, axis: int, greatest: int, round_type: int) -> Any:
    """Quantised and restored. The gradient passes as if nothing had been done."""
    scale = _along(scale.detach(), x, axis)
    y = _restored(_whole(x.detach(), scale, greatest, round_type), scale, greatest, x.dtype)
    return y + (x - x.detach()) if paddle.is_grad_enabled() and not x.stop_gradient else y


def _averaged(x: Tensor, history: Sequence[Any], rate: float) -> tuple[Tensor, ...]:
    """The moving average of the magnitude, and its two parts: the sums of the weights and of the terms."""
    if not history or any(part is None for part in history):
        return ()
    terms, weights = history
    terms, weights = rate * terms + converted(_magnitude(x), terms.dtype), rate * weights + 1
    return terms / weights, weights, terms


def _declare(suffix: str, function: Any) -> None:
    @operator(f"fake_{suffix}_abs_max", named=False)
    def by_its_own(x: Tensor, *, bit_length: i32 = 8, round_type: i32 = _AWAY_FROM_ZERO) -> Any:
        return by_channel(x, bit_length=bit_length, round_type=round_type, quant_axis=-1)

    @operator(f"fake_channel_wise_{suffix}_abs_max", named=False)
    def by_channel(
        x: Tensor, *, bit_length: i32 = 8, round_type: i32 = _AWAY_FROM_ZERO, quant_axis: i32 = 0
    ) -> Any:
        scale = _magnitude(x, quant_axis)
        return function(x, scale, quant_axis, _greatest(bit_length), round_type), scale

    @operator(f"fake_{suffix}_moving_average_abs_max", named=False)
    def by_stored(
        x: Tensor, scale: Tensor, *history: Any, bit_length: i32 = 8, round_type: i32 = _AWAY_FROM_ZERO,
        moving_rate: Legacy = 0.9, is_test: Legacy = True, saved_for_test: Legacy = False,
    ) -> Any:  # fmt: skip
        learnt = _averaged(x, history, moving_rate) if not (is_test or saved_for_test) else ()
        scale = learnt[0] if learnt else scale
        return function(x, scale, -1, _greatest(bit_length), round_type), scale, *learnt[1:]


_declare("quantize", _quantized)
_declare("quantize_dequantize", _rounded)


@operator()
def fake_quantize_range_abs_max(
    x: Tensor, scale: Tensor, turn: Any = None, *, bit_length: i32 = 8, round_type: i32 = _AWAY_FROM_ZERO,
    window_size: Legacy = 10000, is_test: Legacy = True, saved_for_test: Legacy = False,
) -> Any:  # fmt: skip
    """In training, the scale grows to the magnitude, which is noted at its `turn` of a window."""
    if is_test or saved_for_test or turn is None:
        return _quantized(x, scale, -1, _greatest(bit_length), round_type), scale
    if int(turn) >= window_size:
        raise NotImplementedError("fake_quantize_range_abs_max: Oarlock does not keep a window that is full")
    magnitude = converted(_magnitude(x), scale.dtype)
    scale, window = scale.maximum(magnitude), paddle.where(paddle.arange(window_size) == turn, magnitude, 0)
    return _quantized(x, scale, -1, _greatest(bit_length), round_type), scale, window


@legacy_only
def moving_average_abs_max_scale(
    x: Tensor, *history: Any, moving_rate: f32 = 0.9, is_test: bool = True, saved_for_test: bool = False
) -> Any:
    return x.clone(), *(() if is_test or saved_for_test else _averaged(x, history, moving_rate))


@operator("dequantize_abs_max")
def fake_dequantize_max_abs(x: Tensor, scale: Tensor, *, max_range: f32) -> Any:
    return _restored(x, scale.reshape([]), max_range, scale.dtype)


@operator()
def fake_channel_wise_dequantize_max_abs(
    x: Tensor, scales: list[Tensor], *, quant_bits: i32s = (8,), quant_axis: i32 = 0, x_num_col_dims: i32 = 1
) -> Any:
    """With two scales, `x` is a product: the first is its weight's, and the second its input's."""
    x = converted(x, scales[0].dtype)
    if len(scales) == 1:
        return _restored(x, _along(scales[0], x, quant_axis), _greatest(quant_bits[0]), x.dtype)
    weights, inputs = scales
    scaled = x * _along(weights, x, x_num_col_dims) * inputs.reshape([])
    return scaled / (_greatest(quant_bits[0]) * _greatest(quant_bits[1]))


@operator()
def dequantize_log(x: Tensor, magnitudes: Tensor) -> Any:
    """The highest bit is the sign, and the other seven choose a magnitude."""
    found = magnitudes[x.astype("int64") % 128]
    return paddle.where(x < 0, -found, found)


@operator()
def quantize_linear(
    x: Tensor, scale: Tensor, _: Any = None, *history: Any, quant_axis: i32 = 0, bit_length: i32 = 8,
    qmax: i32 = 0, round_type: i32 = _TO_EVEN, only_observer: bool = False, moving_rate: Legacy = 0.9,
    is_test: Legacy = True, saved_for_test: Legacy = True,
) -> Any:  # fmt: skip
    """As in Paddle, the zero point has no effect. Older files have no `qmax`."""
    sums: Any = None, None
    if not (is_test or saved_for_test) and quant_axis >= 0:
        scale = _magnitude(x, quant_axis)
    elif not (is_test or saved_for_test) and (learnt := _averaged(x, history, moving_rate)):
        scale, *sums = learnt
    if only_observer:
        return x.clone(), *sums, scale
    if qmax in _GREATEST_FLOAT8:
        raise NotImplementedError("Oarlock does not quantise to 8-bit floats")
    return _quantized(x, scale, quant_axis, qmax or _greatest(bit_length), round_type), *sums, scale


@operator()
def dequantize_linear(
    x: Tensor, scale: Tensor, *_: Any, quant_axis: i32 = 0, bit_length: i32 = 8, qmax: i32 = 0,
    only_observer: bool = False,
) -> Any:  # fmt: skip
    x = x.astype(scale.dtype)
    if only_observer:
        return x.clone()
    return _restored(x, _along(scale, x, quant_axis), qmax or _greatest(bit_length), x.dtype)
