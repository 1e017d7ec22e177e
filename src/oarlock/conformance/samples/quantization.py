"""Samples of quantising and of its inverse."""

from typing import Any

import numpy as np

from oarlock.conformance.operands import POSITIVE, exactly, tensor
from oarlock.conformance.records import case, record
from oarlock.graph.dtypes import bfloat16
from oarlock.ops import quantization as ops


def _whole(x: Any, scale: Any, greatest: int, to_even: bool) -> Any:
    steps = x / scale * greatest
    if to_even:
        return np.clip(np.rint(steps), -greatest - 1, greatest)
    return np.sign(steps) * np.minimum(np.floor(np.abs(steps) + 0.5), greatest)


_HALVES = exactly([-200, -2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 200]), exactly(128)

record(
    ops.quantize,
    case(tensor(3, 37), tensor(3, 1, domain=POSITIVE), greatest=7, to_even=True),
    case(tensor(2, 5), tensor(domain=POSITIVE), greatest=127, to_even=False),
    *(case(*_HALVES, greatest=128, to_even=flag) for flag in (True, False)),
    expected=_whole,
    gradient=False,
)
record(
    ops.dequantize,
    case(tensor(3, 37), tensor(3, 1, domain=POSITIVE), greatest=127),
    expected=lambda whole, scale, greatest: whole / greatest * scale,
)
record(
    ops.to_bfloat16,
    case(tensor(3, 37)),
    case(exactly([1 + 2**-8, 1 + 3 * 2**-8, -np.inf, np.nan, 3.4e38])),
    expected=lambda x: x.astype(np.float32).astype(bfloat16.numpy),
    gradient=False,
)
