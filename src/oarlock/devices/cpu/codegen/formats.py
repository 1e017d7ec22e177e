"""How each dtype is held in memory and in registers, and conversions between dtypes.

A float of 8 or 16 bits is an integer in memory and a float in registers. LLVM's own half types are avoided,
since their conversions can become calls into a library that the process does not have.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from oarlock.devices.cpu.codegen.builder import Type, Val
from oarlock.devices.cpu.codegen.functions import bits_of, float_of
from oarlock.graph import DType
from oarlock.graph.dtypes import (
    FLOAT8,
    HALVES,
    bfloat16,
    bool_,
    float8_e4m3fn,
    float8_e5m2,
    float16,
    float64,
    int64,
    uint8,
)

_MAGNITUDE, _INFINITY = 0x7FFFFFFF, 0x7F800000
_NARROW = (*FLOAT8, *HALVES)


class _Form(NamedTuple):
    fraction: int  # bits
    bias: int
    special: int  # the least magnitude that is not finite
    nan: int


_FORMS = {
    float16: _Form(10, 15, 0x7C00, 0x7E00),
    float8_e5m2: _Form(2, 15, 0x7C, 0x7E),
    float8_e4m3fn: _Form(3, 7, 0x7F, 0x7F),
}


def in_registers(dtype: DType) -> str:
    if dtype.kind == "float":
        return "double" if dtype is float64 else "float"
    return "i1" if dtype is bool_ else f"i{8 * dtype.itemsize}"


def in_memory(dtype: DType) -> str:
    return f"i{8 * dtype.itemsize}" if dtype is bool_ or dtype in _NARROW else in_registers(dtype)


def is_unsigned(dtype: DType) -> bool:
    return dtype in (bool_, uint8)


def unpack(x: Val, dtype: DType) -> Val:
    b = x.builder
    if dtype not in _NARROW:
        return x.differs(0) if dtype is bool_ else x
    bits = b.convert("zext", x, "i32")
    if dtype is bfloat16:
        return float_of(bits << 16)
    form, sign = _FORMS[dtype], 1 << 8 * dtype.itemsize - 1
    magnitude = (bits & sign - 1) << 23 - form.fraction
    is_special = (bits & form.special).equals(form.special)
    scaled = b.select(
        is_special, magnitude | _INFINITY, bits_of(float_of(magnitude) * 2.0 ** (127 - form.bias))
    )
    return float_of(scaled | (bits & sign) << 32 - 8 * dtype.itemsize)


def pack(x: Val, dtype: DType) -> Val:
    """For memory. A bfloat16 must have been rounded; other narrow floats go to the nearest, ties to even."""
    b = x.builder
    if dtype not in _NARROW:
        return b.convert("zext", x, "i8") if dtype is bool_ else x
    bits = bits_of(x)
    if dtype is bfloat16:
        return b.convert("trunc", b.binary("lshr", bits, 16), "i16")
    magnitude, form, width = bits & _MAGNITUDE, _FORMS[dtype], 8 * dtype.itemsize
    dropped, rebias = 23 - form.fraction, 127 - form.bias
    under_half = (1 << dropped - 1) - 1
    normal = (magnitude - (rebias << 23) + under_half + (magnitude >> dropped & 1)) >> dropped
    power = dropped + 1 - form.bias  # adding 2 to this power does the rounding
    subnormal = bits_of(float_of(magnitude) + 2.0**power) - (127 + power << 23)
    finite = b.select(magnitude < rebias + 1 << 23, subnormal, b.intrinsic("smin", normal, form.special))
    packed = b.select(magnitude > _INFINITY, form.nan, finite) | (bits >> 32 - width & 1 << width - 1)
    return b.convert("trunc", packed, in_memory(dtype))


def rounded(x: Val, dtype: DType) -> Val:
    if dtype is bfloat16:
        b, bits = x.builder, bits_of(x)
        nearest = bits + b.select((bits & 0x10000).equals(0), b.const(0x7FFF, Type("i32")), 0x8000)
        return float_of(b.select(x.equals(x), nearest, 0x7FC00000) & -0x10000)
    if dtype in FLOAT8:
        b, greatest = x.builder, float(dtype.limits.max)
        x = b.select(x > greatest, greatest, b.select(x < -greatest, -greatest, x))
    return unpack(pack(x, dtype), dtype) if dtype in _NARROW else x


def truncated(x: Val, dtype: DType, magnitude: float) -> Val:
    """A float of at most that magnitude as an integer. LLVM's saturating cast would go lane by lane."""
    b, limit = x.builder, 2.0**63
    if magnitude < 2.0**30:
        whole = b.select(x.equals(x), b.convert("fptosi", x, "i32"), 0)
    else:
        whole = b.convert("fptosi", b.select(x < -limit, -limit, x), "i64")
        whole = b.select(x >= limit, int64.bounds[1], b.select(x.equals(x), whole, 0))
    return b.convert("trunc" if whole.type.bits > 8 * dtype.itemsize else "sext", whole, in_registers(dtype))


def cast(x: Val, source: DType, dtype: DType) -> Val:
    b, element = x.builder, in_registers(dtype)
    if dtype is bool_:
        return x.differs(0)
    if dtype.kind == "float":
        from_integer = "uitofp" if is_unsigned(source) else "sitofp"
        op = from_integer if source.kind != "float" else "fpext" if dtype is float64 else "fptrunc"
        return rounded(b.convert(op, x, element), dtype)
    if source.kind == "float":
        return truncated(x, dtype, math.inf)
    op = "trunc" if x.type.bits > 8 * dtype.itemsize else "zext" if is_unsigned(source) else "sext"
    return b.convert(op, x, element)
