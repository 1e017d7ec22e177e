"""How each dtype is held in memory and in registers, and conversions between dtypes.

A half-precision value is 16 bits in memory and a float in registers. LLVM's own half types are avoided,
since their conversions can become calls into a library that the process does not have.
"""

from __future__ import annotations

from oarlock.devices.cpu.codegen.builder import Type, Val
from oarlock.devices.cpu.codegen.functions import bits_of, float_of
from oarlock.graph import DType
from oarlock.graph.dtypes import HALVES, bfloat16, bool_, float16, float64, uint8

_MAGNITUDE, _INFINITY = 0x7FFFFFFF, 0x7F800000


def in_registers(dtype: DType) -> str:
    if dtype.kind == "float":
        return "double" if dtype is float64 else "float"
    return "i1" if dtype is bool_ else f"i{8 * dtype.itemsize}"


def in_memory(dtype: DType) -> str:
    return f"i{8 * dtype.itemsize}" if dtype is bool_ or dtype in HALVES else in_registers(dtype)


def is_unsigned(dtype: DType) -> bool:
    return dtype in (bool_, uint8)


def unpack(x: Val, dtype: DType) -> Val:
    b = x.builder
    if dtype not in HALVES:
        return x.differs(0) if dtype is bool_ else x
    bits = b.convert("zext", x, "i32")
    if dtype is bfloat16:
        return float_of(bits << 16)
    magnitude = (bits & 0x7FFF) << 13
    scaled = b.select(
        (bits & 0x7C00).equals(0x7C00), magnitude | _INFINITY, bits_of(float_of(magnitude) * 2.0**112)
    )
    return float_of(scaled | (bits & 0x8000) << 16)


def pack(x: Val, dtype: DType) -> Val:
    """Rounds halves to the nearest, ties to even."""
    b = x.builder
    if dtype not in HALVES:
        return b.convert("zext", x, "i8") if dtype is bool_ else x
    bits = bits_of(x)
    magnitude = bits & _MAGNITUDE
    if dtype is float16:
        normal = (magnitude - (112 << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13
        subnormal = bits_of(float_of(magnitude) + 0.5) - 0x3F000000  # the addition does the rounding
        finite = b.select(magnitude < 113 << 23, subnormal, b.intrinsic("smin", normal, 0x7C00))
        packed = b.select(magnitude > _INFINITY, 0x7E00, finite) | (bits >> 16 & 0x8000)
    else:
        packed = b.select(magnitude > _INFINITY, 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)
    return b.convert("trunc", packed, "i16")


def rounded(x: Val, dtype: DType) -> Val:
    return unpack(pack(x, dtype), dtype) if dtype in HALVES else x


def cast(x: Val, source: DType, dtype: DType) -> Val:
    b, element = x.builder, in_registers(dtype)
    if dtype is bool_:
        return x.differs(0)
    if dtype.kind == "float":
        from_integer = "uitofp" if is_unsigned(source) else "sitofp"
        op = from_integer if source.kind != "float" else "fpext" if dtype is float64 else "fptrunc"
        return rounded(b.convert(op, x, element), dtype)
    if source.kind == "float":
        wide = Type("i64", x.type.lanes)
        x = b.call(f"llvm.fptosi.sat.{wide.suffix}.{x.type.suffix}", wide, x)
    op = "trunc" if x.type.bits > 8 * dtype.itemsize else "zext" if is_unsigned(source) else "sext"
    return b.convert(op, x, element)
