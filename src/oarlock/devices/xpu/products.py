"""Models of the XPU's matrix products, which by default round their operands."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock.graph import Array, Primitive
from oarlock.ops.linear import matmul

# For each dtype: the `XPU_PADDLE_FC_` variables by precedence, then the modes of XPU3 and of the older ones.
_CHOICES = {
    "float32": (("FLOAT", "LOCAL_INT16", "TF32", "INT16", "INT32", "INT32_WITH_LL"), "TF32", "INT16"),
    "float16": (("FLOAT16", "INT16", "FLOAT", "LOCAL_INT16"), "FLOAT16", "INT16"),
    "bfloat16": (("FLOAT", "LOCAL_INT16"), "TF32", "TF32"),
}


def mode_for(dtype: str, generation: int) -> str:
    """A variable counts if it is present, whatever its value."""
    variables, newer, older = _CHOICES[dtype]
    default = newer if generation >= 3 else older
    return next((name for name in variables if f"XPU_PADDLE_FC_{name}" in os.environ), default)


def _to_tf32(x: Array) -> Array:
    """Keeps 10 fraction bits, with ties to even."""
    fraction, exponent = np.frexp(x)
    rounded: Array = np.ldexp(np.rint(fraction * 2**11) / 2**11, exponent)
    return rounded


def _quantized(x: Array, greatest: int) -> Array:
    """On a grid of integers that the whole tensor shares. float64 holds their products' sums."""
    wide = x.astype(np.float64)
    peak = np.abs(wide).max(initial=0, where=np.isfinite(wide)) or 1
    rounded: Array = np.rint(wide * greatest / peak) * (peak / greatest)
    return rounded


_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "TF32": _to_tf32,
    "INT16": functools.partial(_quantized, greatest=2**15 - 1),
    "INT32": functools.partial(_quantized, greatest=2**31 - 1),
    "INT32_WITH_LL": functools.partial(_quantized, greatest=2**31 - 1),
}


def product_for(dtype: str, generation: int) -> Primitive:
    """A `matmul` that looks up its mode each time that it runs."""

    def reference(x: Array, y: Array, **attrs: bool) -> Any:
        rounding = _ROUNDINGS.get(mode_for(dtype, generation), np.asarray)
        return matmul.reference(rounding(x), rounding(y), **attrs)

    return Primitive(matmul.name, matmul.type_rule, reference)
