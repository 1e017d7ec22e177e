"""The random operators' hash of each position, a block at a time. It gives the same bits as their bodies."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock.devices.cpu.direct import blocks
from oarlock.devices.cpu.direct.kernels.elementwise import where
from oarlock.devices.cpu.direct.kernels.movement import Ints
from oarlock.devices.cpu.direct.table import kernel
from oarlock.devices.cpu.native.memory import aligned_empty
from oarlock.graph import Array, DType, Node, Size, dtypes
from oarlock.ops import random

Unit = Callable[[int, int], Array]  # from a stream and a number of bits to a block that is uniform on [0, 1)

_BITS = random.SIGNIFICANT_BITS[dtypes.float32]
_WORD = (1 << 32) - 1
_MULTIPLIERS = [multiplier & _WORD for multiplier in random.MULTIPLIERS]


def _avalanche(x: Any) -> Any:
    """Of a Python integer, or in place in an array of uint32."""
    for multiplier in _MULTIPLIERS:
        x ^= x >> 15
        x *= multiplier
        if x.__class__ is int:
            x &= _WORD
    x ^= x >> 16
    return x


def _units(low: Array, high: Array, shape: Ints, dtype: DType, formula: Callable[[Unit], Any]) -> Array:
    result = aligned_empty(math.prod(shape), dtype)
    length = 1 << blocks.BLOCK.bit_length()  # so no block holds positions from two laps of the count
    positions = np.arange(min(length, result.size), dtype=np.uint32)

    def unit(stream: int, bits: int) -> Array:
        hashes = first ^ np.uint32(_avalanche(int(high) + stream & _WORD) + _avalanche(start >> 32) & _WORD)
        hashes = _avalanche(hashes)
        hashes >>= 32 - bits
        shares: Array = hashes.view(np.int32).astype(np.float32)
        shares *= np.float32(2.0**-bits)
        return shares

    for start in range(0, result.size, length):
        first = _avalanche(positions[: result.size - start] + np.uint32(int(low) + start & _WORD))
        result[start : start + length] = formula(unit)
    return result.reshape(shape)


def _is_narrow(node: Node) -> bool:
    return node.outputs[0].dtype is not dtypes.float64


def _work(each: int) -> Callable[[Node], Size]:
    return lambda node: 100_000 + each * node.outputs[0].type.size


def _flat(unit: Unit) -> Array:
    return unit(0, _BITS)


@kernel(random.uniform, takes=_is_narrow, halves="kept", work=_work(10))
def _uniform(low: Array, high: Array, *, shape: Ints, dtype: DType) -> Array:
    return _units(low, high, shape, dtype, lambda unit: unit(0, random.SIGNIFICANT_BITS[dtype]))


def _box_muller(unit: Unit) -> Any:
    radius, turn = (unit(stream, _BITS) for stream in (0, 1))
    return np.sqrt(-2 * np.log(1 - radius)) * np.cos(turn * np.float32(math.tau))


@kernel(random.gaussian, takes=_is_narrow, halves="kept", work=_work(25))
def _gaussian(low: Array, high: Array, *, shape: Ints, dtype: DType) -> Array:
    return _units(low, high, shape, dtype, _box_muller)


@kernel(random.stretched_draw, takes=_is_narrow, halves="kept", work=_work(20))
def _stretched_draw(
    low: Array, high: Array, *stretch: Array, shape: Ints, dtype: DType, normal: bool
) -> Array:
    (scale, shift), draw = map(np.float32, stretch), _box_muller if normal else _flat
    return _units(low, high, shape, dtype, lambda unit: draw(unit) * scale + shift)


@kernel(random.dropout, halves="widened", work=_work(15))
def _dropout(x: Array, low: Array, high: Array, p: Array, scale: Array, *, shape: Ints) -> Any:
    kept = _units(low, high, shape, dtypes.bool_, lambda unit: _flat(unit) >= p)
    return where(kept, x * scale.astype(x.dtype), np.zeros((), x.dtype))
