"""Transcendental functions of float32 vectors, each within a few units in the last place.

The polynomials are minimax fits over the stated ranges, lowest power first.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from oarlock.devices.cpu.codegen.builder import I32, Operand, Type, Val

_EXP = (
    0.500000008,
    0.166665386,
    0.0416662018,
    0.00836721331,
    0.00139534524,
)  # (e^r - 1 - r) / r^2, |r| <= 0.35
_LOG = (0.666667771, 0.399774433, 0.298745997)  # (2 atanh(s) - 2s) / s^3 in s^2, |s| <= 0.172
# 8 (1 - erfc(x)^(1/8)) / x - 1, for 0 <= x <= 4
_ERF = (
    0.128379166,
    0.557042778,
    0.0167132951,
    -0.0527164154,
    -0.00148932601,
    0.0041011665,
    -0.000710553315,
    3.83583865e-05,
)

_LN2_HIGH = 355 / 512  # so few bits that its multiples are exact
_LN2_LOW = math.log(2) - _LN2_HIGH
_ROUNDER = 1.5 * 2**23  # adding it leaves the nearest integer in the low bits


def fma(a: Val, b: Operand, c: Operand) -> Val:
    return a.builder.intrinsic("fmuladd", a, b, c)


def bits_of(x: Val) -> Val:
    return x.builder.convert("bitcast", x, "i32")


def float_of(bits: Val) -> Val:
    return bits.builder.convert("bitcast", bits, "float")


def _polynomial(x: Val, coefficients: Sequence[float]) -> Val:
    total = fma(x, coefficients[-1], coefficients[-2])
    for coefficient in coefficients[-3::-1]:
        total = fma(total, x, coefficient)
    return total


def _at_most(x: Val, limit: float) -> Val:
    return x.builder.select(x > limit, limit, x)  # NaN passes through


def _small_expm1(r: Val) -> Val:
    return fma(r * r, _polynomial(r, _EXP), r)


def _reduced_exp(x: Val) -> tuple[Val, Val, Val]:
    """n as an integer and as a float, and m, such that e^x = 2^n (1 + m)."""
    shifted = fma(x, 1 / math.log(2), _ROUNDER)
    whole = shifted - _ROUNDER
    return (
        bits_of(shifted) - 0x4B400000,
        whole,
        _small_expm1(fma(whole, -_LN2_LOW, fma(whole, -_LN2_HIGH, x))),
    )


def _power_of_two(n: Val) -> Val:
    return float_of((n + 127) << 23)


def _scaled(x: Val, power: Val) -> Val:
    """x 2^power, by AVX-512's instruction."""
    b, parts = x.builder, []
    all_lanes, usual_rounding = b.const(-1, Type("i16")), b.const(4, I32)
    for start in range(0, x.type.lanes, 16):
        own, by = (b.shuffle(y, None, range(start, start + 16)) for y in (x, power))
        parts.append(
            b.call("llvm.x86.avx512.mask.scalef.ps.512", own.type, own, by, own, all_lanes, usual_rounding)
        )
    return b.joined(parts)


def exp(x: Val) -> Val:
    b, vanishes = x.builder, x < -104
    n, whole, fraction = _reduced_exp(b.select(vanishes, 0, _at_most(x, 89)))
    if b.has_avx512 and x.type.lanes in (16, 32, 64):
        return b.select(vanishes, 0, _scaled(fraction + 1, whole))
    # In two steps, since 2^n alone may be out of range when the result is not.
    half = n >> 1
    return b.select(vanishes, 0, (fraction + 1) * _power_of_two(half) * _power_of_two(n - half))


def decay(x: Val) -> Val:
    """A quicker `exp`, for x <= 0. It gives 0 in place of a subnormal number."""
    n, _, fraction = _reduced_exp(x)
    return x.builder.select(x < -87, 0, fma(_power_of_two(n), fraction, _power_of_two(n)))


def expm1(x: Val) -> Val:
    b = x.builder
    return b.intrinsic("copysign", b.select(b.intrinsic("fabs", x) < 0.35, _small_expm1(x), exp(x) - 1), x)


def tanh(x: Val) -> Val:
    n, _, fraction = _reduced_exp(_at_most(x.builder.intrinsic("fabs", x), 10) * 2)
    grown = fma(_power_of_two(n), fraction, _power_of_two(n) - 1)
    return x.builder.intrinsic("copysign", grown / (grown + 2), x)


def erf(x: Val) -> Val:
    """Three squarings undo the eighth root. They work on distances from 1, which keep their digits."""
    size = _at_most(x.builder.intrinsic("fabs", x), 4)
    distance = fma(_polynomial(size, _ERF), size, size)
    for scale in 16, 8, 4:
        distance = fma(distance * (-1 / scale), distance, distance)
    return x.builder.intrinsic("copysign", distance, x)


def log(x: Val) -> Val:
    b = x.builder
    tiny = x < 2.0**-126
    # x = 2^n m, with m between the square roots of 1/2 and 2.
    bits = bits_of(b.select(tiny, x * 2.0**24, x))
    exponent = (bits - 0x3F3504F3) >> 23
    m = float_of(bits - (exponent << 23))
    n = b.convert("sitofp", b.select(tiny, exponent - 24, exponent), "float")
    s = (m - 1) / (m + 1)
    small = fma(s * s * s, _polynomial(s * s, _LOG), n * _LN2_LOW)
    finite = fma(n, _LN2_HIGH, fma(s, 2, small))
    special = b.select(x.equals(0), -math.inf, b.select(x < 0, math.nan, x))
    return b.select((x > 0) & (x < math.inf), finite, special)


def log1p(x: Val) -> Val:
    rounded = x + 1
    # The quotient makes up for what the addition rounded away.
    return x.builder.select(rounded.equals(1) | x.equals(math.inf), x, log(rounded) * (x / (rounded - 1)))


FLOAT32: dict[str, Callable[[Val], Val]] = {
    function.__name__: function for function in (exp, expm1, tanh, erf, log, log1p)
}
