"""ONNX rules for quantised models, which become pairs of `QuantizeLinear` and `DequantizeLinear` on int8."""

from __future__ import annotations

from typing import Any

import numpy as np

from oarlock.export.onnx.nodes import Known, emit, known, rule, target
from oarlock.graph import TensorType, Value
from oarlock.graph.dtypes import float32, int8
from oarlock.ops.quantization import dequantize, quantize

_GREATEST = 127


def _steps(x: Value, scale: Value, greatest: float) -> tuple[Any, dict[str, int]] | None:
    """What one whole number stands for, and the axis along which that varies."""
    if not isinstance(scale, Known) or x.dtype is not float32 or not (scale.array > 1e-30).all():
        return None
    steps = scale.array / np.float32(greatest)
    axes = [axis for axis, size in enumerate(scale.shape, x.ndim - scale.ndim) if size != 1]
    if scale.ndim > x.ndim or len(axes) > 1 or (axes and x.shape[axes[0]] != steps.size):
        return None
    return (steps.reshape(-1), {"axis": axes[0]}) if axes else (steps.reshape(()), {})


def _parameters(steps: Any) -> tuple[Value, Value]:
    return known(steps), known(np.zeros(steps.shape, np.int8))


@rule(quantize)
def _quantize(out: TensorType, x: Value, scale: Value, *, greatest: int, to_even: bool) -> Value | None:
    if greatest != _GREATEST or (found := _steps(x, scale, greatest)) is None:
        return None
    steps, axis = found
    if not to_even:  # ONNX rounds halves only that way, so it gets numbers that are rounded already
        x = quantize.body(x, scale, greatest=greatest, to_even=False) * (scale / greatest)
    whole = emit("QuantizeLinear", TensorType(int8, x.shape), x, *_parameters(steps), **axis)
    result = emit("Cast", out, whole, to=float32)
    target().narrow_forms[result] = whole
    return result


@rule(dequantize)
def _dequantize(out: TensorType, whole: Value, scale: Value, *, greatest: float) -> Value | None:
    narrow = target().narrow_forms.get(whole)
    if isinstance(whole, Known) and (np.clip(np.rint(whole.array), -128, 127) == whole.array).all():
        narrow = Known(whole.array.astype(np.int8), whole.name)
    if narrow is None or (found := _steps(whole, scale, greatest)) is None:
        return None
    return emit("DequantizeLinear", out, narrow, *_parameters(found[0]), **found[1])
