"""Counter-based random numbers: a keyed hash of each element's position, in 32-bit arithmetic.

A key gives the same numbers on every device. It is two int32 operands, so a new key needs no new plan.
Distributions that are drawn by rejection take a varying number of tries, so NumPy draws those on the host.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from oarlock.graph import Array, DType, Shape, TensorType, Value, sizes
from oarlock.graph.dtypes import FLOATS, accumulator, bfloat16, float16, float32, float64, int32, int64
from oarlock.ops.creation import iota
from oarlock.ops.define import broadcast, composite, primitive, require
from oarlock.ops.elementwise import (
    bitwise_left_shift,
    cos,
    log,
    logical_right_shift,
    remainder,
    sqrt,
    to,
    where,
    widened,
)
from oarlock.ops.special import gamma_slopes

SIGNIFICANT_BITS = {bfloat16: 8, float16: 11, float32: 24, float64: 53}
# Odd constants from the fractional parts of the golden ratio and of the square root of 3, as int32.
MULTIPLIERS = (0x9E3779B1 - 2**32, 0xBB67AE85 - 2**32)


def _avalanche(x: Value) -> Value:
    for multiplier in MULTIPLIERS:
        x = (x ^ logical_right_shift(x, 15)) * multiplier
    return x ^ logical_right_shift(x, 16)


def _bits(low: Value, high: Value, shape: Shape, stream: int) -> Value:
    second = _avalanche(high + stream)
    if sizes.surely_less(2**32, sizes.product(shape)):  # the count comes round, and each lap must differ
        second = second + _avalanche(to(logical_right_shift(iota(shape=shape, dtype=int64), 32), int32))
    return _avalanche(_avalanche(iota(shape=shape, dtype=int32) + low) ^ second)


def _wide_bits(low: Value, high: Value, shape: Shape, stream: int) -> Value:
    upper, lower = (to(_bits(low, high, shape, 2 * stream + half), int64) for half in (0, 1))
    return bitwise_left_shift(upper, 32) | (lower & 0xFFFFFFFF)


def _unit(low: Value, high: Value, shape: Shape, dtype: DType, stream: int = 0) -> Value:
    """Uniform on [0, 1), with as many bits as `dtype` holds exactly."""
    if dtype not in FLOATS:
        raise TypeError(f"the dtype must be floating-point, not {dtype.name}")
    bits, kept = (
        (_wide_bits if dtype is float64 else _bits)(low, high, shape, stream),
        SIGNIFICANT_BITS[dtype],
    )
    return to(logical_right_shift(bits, 8 * bits.dtype.itemsize - kept), accumulator(dtype)) * 2.0**-kept


@composite([int32])
def uniform(low: Value, high: Value, *, shape: Shape, dtype: DType) -> Value:
    """Uniform numbers in [0, 1). `low` and `high` are the two halves of the key."""
    return to(_unit(low, high, shape, dtype), dtype)


@composite([int32])
def gaussian(low: Value, high: Value, *, shape: Shape, dtype: DType) -> Value:
    """Standard normal numbers. `low` and `high` are the two halves of the key."""
    radius, turn = (_unit(low, high, shape, accumulator(dtype), stream) for stream in (0, 1))
    return to(sqrt(-2 * log(1 - radius)) * cos(turn * math.tau), dtype)


@composite([int32])
def stretched_draw(
    low: Value, high: Value, scale: Value, shift: Value, *, shape: Shape, dtype: DType, normal: bool
) -> Value:
    """`uniform` or `gaussian`, scaled and shifted in one step, so a parameter needs no temporary."""
    require(scale.ndim == shift.ndim == 0, "the scale and the shift must be numbers")
    unit = (gaussian if normal else uniform)(low, high, shape=shape, dtype=accumulator(dtype))
    return to(unit * to(scale, unit.dtype) + to(shift, unit.dtype), dtype)


@composite([int32])
def randint(low: Value, high: Value, count: Value, *, shape: Shape) -> Value:
    """int64 values from 0 up to, but not including, `count`."""
    return remainder(logical_right_shift(_wide_bits(low, high, shape, 0), 1), count)


@composite(FLOATS)
def dropout(x: Value, low: Value, high: Value, p: Value, scale: Value, *, shape: Shape) -> Value:
    """Zeroes elements with float32 probability `p` and scales the rest. The mask has that `shape`."""
    wide = widened(x)
    return to(where(_unit(low, high, shape, float32) >= p, wide * to(scale, wide.dtype), 0), x.dtype)


def _host_generator(low: Array, high: Array) -> np.random.Generator:
    return np.random.Generator(np.random.Philox([int(half) % 2**32 for half in (low, high)]))


def _poisson(rate: Array, *key: Array) -> Any:
    drawable = (rate >= 0) & (rate < 2.0**62)  # NumPy's limit; the spread there is a billionth
    counts = _host_generator(*key).poisson(np.where(drawable, rate, 0))
    return np.where(drawable, counts, np.where(rate < 0, np.nan, rate))


def _standard_gamma(shape: Array, *key: Array) -> Any:
    shapes = np.where(shape >= 0, np.abs(shape), np.nan)  # NumPy refuses -0
    drawn = _host_generator(*key).standard_gamma(shapes)
    return np.maximum(drawn, np.finfo(shape.dtype).tiny)  # so that its logarithm is finite


def _binomial(p: Array, count: Array, *key: Array) -> Any:
    return _host_generator(*key).binomial(np.maximum(count, 0), np.clip(np.nan_to_num(p), 0, 1))


@primitive(_poisson, FLOATS, host=True)
def poisson(rate: TensorType, low: TensorType, high: TensorType) -> TensorType:
    """A Poisson draw for each rate. `low` and `high` are the two halves of the key."""
    return rate


@primitive(_standard_gamma, FLOATS, host=True)
def standard_gamma(shape: TensorType, low: TensorType, high: TensorType) -> TensorType:
    """A gamma draw of scale 1 for each `shape`. `low` and `high` are the two halves of the key."""
    return shape


@primitive(_binomial, FLOATS, host=True)
def binomial(p: TensorType, count: TensorType, low: TensorType, high: TensorType) -> TensorType:
    """The successes in `count` trials of chance `p`. `low` and `high` are the two halves of the key."""
    require(count.dtype is int64, "the count must be int64")
    return TensorType(int64, broadcast(p.shape, count.shape))


@standard_gamma.gradient
def _standard_gamma_grad(g: Value, out: Value, shape: Value, *key: Value) -> Value:
    """The draw moves so as to keep its quantile (Figurnov, Mohamed and Mnih, 2018)."""
    by_shape, density = gamma_slopes(shape, out, upper=False)
    return to(g, float64) * -by_shape / density


poisson.grad = lambda g, out, *operands: None
