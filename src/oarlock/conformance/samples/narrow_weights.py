"""Samples of weights of 8 or 4 bits."""

from typing import Any

import numpy as np

from oarlock.conformance.operands import Domain, Operand, between, tensor
from oarlock.conformance.records import TESTED, case, record
from oarlock.graph.dtypes import int8
from oarlock.ops import narrow_weights as ops


def _places(depth: int, columns: int, bits: int, blocked: bool) -> Any:
    """Where each weight's number lies among those of the codes."""
    (k, n), each = np.indices((depth, columns)), 16 // bits
    if not blocked:
        return k * columns + n - n % (2 * each) + n % 2 * each + n // 2 % each
    within = k % 64 - k % (8 * each) + k % 8 * each + k // 8 % each
    return (n // each * (depth // 64) + k // 64) * each * 64 + n % each * 64 + within


def _weights(scale: Any, codes: Any, bits: int, group: int, blocked: bool, dtype: Any = None) -> Any:
    numbers, depth = codes.astype(np.int64).reshape(-1) & 255, codes.shape[1]
    numbers = numbers if bits == 8 else np.stack([numbers % 16, numbers // 16], -1).reshape(-1)
    whole = numbers[_places(depth, scale.shape[-1], bits, blocked)] - 2 ** (bits - 1)
    return whole * (scale[np.arange(depth) // group] if group else scale)


def _quantized(x: Any, bits: int, group: int, blocked: bool) -> Any:
    scale = np.maximum.reduceat(abs(x), range(0, len(x), group or len(x))) / (2 ** (bits - 1) - 1)
    numbers = np.empty(x.size, np.int64)
    whole = np.rint(x / scale[np.arange(len(x)) // (group or len(x))])
    numbers[_places(len(x), x.shape[1], bits, blocked)] = whole + 2 ** (bits - 1)
    numbers = numbers if bits == 8 else numbers[::2] + 16 * numbers[1::2]
    return [numbers.astype(np.int8).reshape(-1, len(x)), scale if group else scale[0]]


def _with_outliers(x: Any, codes: Any, scale: Any, bias: Any, threshold: float) -> Any:
    exact = (abs(x) > threshold).reshape(-1, x.shape[-1]).any(0)
    step = abs(x[..., ~exact]).max(-1, keepdims=True) / 127
    y = x[..., exact] @ codes.T[exact] + np.rint(x[..., ~exact] / step) @ codes.T[~exact] * step
    return y * scale + (0 if bias is None else bias)


def _codes(*shape: int) -> Operand:
    return tensor(*shape, domain=between(-128, 127), dtype=int8)


def _scales(*shape: int, grad: bool = False) -> Operand:
    return tensor(*shape, domain=between(0.002, 0.02), grad=grad)


# No quotient of these comes near a half, where a last bit would decide between two whole numbers.
_LEVELS = Domain(lambda rng, count, dtype: rng.choice([-5, -3, -1, 0, 1, 3, 5], count), smooth=False)
_INT8, _INT4 = {"bits": 8, "blocked": True}, {"bits": 4, "blocked": True}

record(
    ops.weight_quantize,
    case(tensor(37, 32, domain=_LEVELS), bits=8, group=0, blocked=False),
    case(tensor(128, 32, domain=_LEVELS), group=0, **_INT4),
    case(tensor(192, 16, domain=_LEVELS), group=128, **_INT8),
    case(tensor(128, 16, domain=_LEVELS), bits=4, group=64, blocked=False),
    expected=_quantized,
    invalid=[case(tensor(32, 16), group=0, **_INT8), case(tensor(64, 8), group=0, **_INT8)],
    gradient=False,
)
record(
    ops.weight_dequantize,
    case(_scales(32, grad=True), _codes(32, 37), bits=8, group=0, blocked=False, dtype=TESTED),
    case(_scales(32, grad=True), _codes(32, 128), group=0, dtype=TESTED, **_INT8),
    case(_scales(2, 16, grad=True), _codes(8, 192), group=128, dtype=TESTED, **_INT4),
    expected=_weights,
    invalid=[case(_scales(16), _codes(16, 64), group=0, dtype=TESTED, **_INT4)],
)
record(
    ops.weight_only_linear,
    case(tensor(3, 128), _codes(32, 128), _scales(32), tensor(32), group=0, **_INT8),
    case(tensor(2, 5, 192), _codes(8, 192), _scales(2, 16), None, group=128, **_INT4),
    case(tensor(128), _codes(16, 128), _scales(2, 32), None, bits=4, group=64, blocked=False),
    case(tensor(11, 24), _codes(48, 24), _scales(48), None, bits=8, group=0, blocked=False),
    case(tensor(0, 64), _codes(16, 64), _scales(16), None, group=0, **_INT8),
    expected=lambda x, codes, scale, bias, **storage: (
        x @ _weights(scale, codes, **storage) + (0 if bias is None else bias)
    ),
    invalid=[case(tensor(3, 64), _codes(16, 64), _scales(16), None, group=64, **_INT8)],
    slack=3,
)
record(
    ops.llm_int8_quantize,
    case(tensor(70, 19, domain=_LEVELS)),
    expected=lambda x: [np.rint(x / abs(x).max(0) * 127).T.astype(np.int8), abs(x).max(0) / 127],
    gradient=False,
)
record(
    ops.llm_int8_linear,
    case(tensor(3, 70, domain=_LEVELS), _codes(19, 70), _scales(19), tensor(19), threshold=6.0),
    case(tensor(2, 2, 40, domain=_LEVELS), _codes(16, 40), _scales(16), None, threshold=4.0),
    expected=_with_outliers,
    gradient=False,
    slack=3,
)
