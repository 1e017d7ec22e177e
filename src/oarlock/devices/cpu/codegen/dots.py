"""Emits the dot-product instructions, and makes the words that they take."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence

from oarlock.devices.cpu.codegen import formats
from oarlock.devices.cpu.codegen.builder import Type, Val
from oarlock.devices.cpu.codegen.functions import bits_of
from oarlock.devices.cpu.ir import dots
from oarlock.graph.dtypes import bfloat16

_PMADDWD = {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}


def word(*parts: Val) -> Val:
    """The first part takes the lowest bits. Floats must be those that bfloat16 holds exactly."""
    b, bits = parts[0].builder, 32 // len(parts)
    plain = (
        b.binary("lshr", bits_of(x), 16) if x.type.is_float else b.convert("zext", x, "i32") for x in parts
    )
    return functools.reduce(operator.or_, (x << n * bits for n, x in enumerate(plain)))


def to_bfloat16(x: Val) -> Val:
    """Rounds in one instruction, which takes subnormal numbers to zero as the dot product does."""
    b = x.builder
    return formats.unpack(b.convert("bitcast", b.convert("fptrunc", x, "bfloat"), "i16"), bfloat16)


def _call(name: str, result: Type, element: str, *words: Val, total: Sequence[Val] = ()) -> Val:
    b = words[0].builder
    return b.call(f"llvm.{name}", result, *total, *(b.reinterpreted(x, element) for x in words))


def add_pairs(x: Val, y: Val, total: Val) -> Val:
    """Each lane of `x` and `y` holds two bfloat16. Both of their products are added to that of `total`."""
    return _call(
        f"x86.avx512bf16.dpbf16ps.{32 * total.type.lanes}", total.type, "bfloat", x, y, total=[total]
    )


def _add_by_vnni(x: Val, y: Val, total: Val) -> Val:
    return _call(f"x86.avx512.vpdpbusd.{32 * total.type.lanes}", total.type, "i32", x, y, total=[total])


def _add_int16_pairs(x: Val, y: Val, total: Val) -> Val:
    return total + _call(f"x86.{_PMADDWD[total.type.lanes]}", total.type, "i16", x, y)


def _add_by_sdot(x: Val, y: Val, total: Val) -> Val:
    return _call("aarch64.neon.sdot.v4i32.v16i8", total.type, "i8", x, y, total=[total])


# Each takes two vectors of words and a vector of totals.
ADD: dict[dots.Dot, Callable[[Val, Val, Val], Val]] = {
    dots.BFLOAT16_PAIRS: add_pairs,
    dots.VNNI: _add_by_vnni,
    dots.INT16_PAIRS: _add_int16_pairs,
    dots.ARM_BYTES: _add_by_sdot,
}
