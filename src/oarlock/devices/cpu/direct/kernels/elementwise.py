"""Elementwise operators."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock.devices.cpu.direct import blocks
from oarlock.devices.cpu.direct.blocks import Blockwise
from oarlock.devices.cpu.direct.table import has_halves, kernel, touched
from oarlock.graph import Array, DType, Node, dtypes
from oarlock.ops import activation, elementwise, indexing

for _op in elementwise.ELEMENTWISE:
    if isinstance(_op.reference, np.ufunc):
        kernel(_op, halves="widened", pointwise=True, takes_out=True)(_op.reference)

kernel(
    elementwise.neg,
    takes=has_halves,
    work=lambda node: 5 * touched(node),
    halves="kept",
    pointwise=True,
    takes_out=True,
)(np.negative)

# erf(x) is tanh(x P(x^2)) for |x| <= 4. This P, highest power first, is a minimax fit.
_ERF = np.array(
    [
        5.4215317e-09,
        2.7578043e-08,
        -4.794625e-06,
        8.459668e-05,
        -0.0006148385,
        -0.00019528791,
        0.10276987,
        1.1283792,
    ],
    np.float32,
)


def _extremum(ufunc: Callable[..., Any]) -> Callable[..., Any]:
    def extremum(x: Array, y: Array, out: Array | None = None) -> Any:
        if y.ndim or x.size <= 4 * blocks.SMALL:
            return ufunc(x, y, out=out)
        filled = np.full_like(x, y)  # beside a lone number, NumPy uses no vector instructions
        return ufunc(x, filled, out=filled if out is None else out)

    return extremum


_maximum, _minimum = (
    kernel(op, halves="widened", pointwise=True, takes_out=True)(_extremum(op.reference))
    for op in (elementwise.maximum, elementwise.minimum)
)


@kernel(
    activation.hardtanh,
    takes=lambda node: bool(node.attrs["low"] < node.attrs["high"]),
    work=lambda node: 2 * touched(node),
    pointwise=True,
)
def _hardtanh(x: Array, *, low: float, high: float) -> Any:
    return _minimum(_maximum(x, x.dtype.type(low)), x.dtype.type(high))


@kernel(elementwise.where, halves="kept", pointwise=True)
def where(condition: Array, x: Array, y: Array) -> Any:
    """`np.where` branches at each element, so a large choice is made by arithmetic on the bits."""
    if condition.size <= blocks.SMALL or x.dtype.kind == "c":
        return np.where(condition, x, y)
    bits = np.dtype(f"u{x.itemsize}")
    chosen, other = x.view(bits), y.view(bits)
    if not other.ndim and not other:
        return np.multiply(chosen, condition, dtype=bits).view(x.dtype)
    result = np.multiply(chosen ^ other, condition, dtype=bits)
    result ^= other
    return result.view(x.dtype)


def _erf_of_block(x: Array) -> list[Array]:
    x = x.clip(np.float32(-4), np.float32(4))
    square = x * x
    total = square * _ERF[0]
    for coefficient in _ERF[1:-1]:
        total += coefficient
        total *= square
    total += _ERF[-1]
    return [np.tanh(total * x)]


@kernel(
    elementwise.erf,
    takes=lambda node: node.outputs[0].dtype is not dtypes.float64,
    work=lambda node: 5 * touched(node),
    halves="widened",
    pointwise=True,
)
def _erf(x: Array) -> Array:
    formula = Blockwise(_erf_of_block, [dtypes.float32]) if x.size > blocks.BLOCK else _erf_of_block
    return formula(x)[0]


def _is_plain_cast(node: Node) -> bool:
    """Whether NumPy's own conversion gives what the reference does."""
    source, target = node.operands[0].dtype, node.outputs[0].dtype
    if target in dtypes.FLOAT8 or source in dtypes.FLOAT8:
        return False
    return source.kind != "complex" and (source.kind, target.kind) != ("float", "int")


@kernel(elementwise.cast, takes=_is_plain_cast, pointwise=True)
def _cast(x: Array, *, dtype: DType) -> Array:
    return x.astype(dtype.numpy)


@kernel(
    elementwise.cast,
    takes=lambda node: node.operands[0].dtype is dtypes.float32 and node.outputs[0].dtype.kind == "int",
    work=lambda node: 2 * touched(node),
    pointwise=True,
)
def _cast_to_integers(x: Array, *, dtype: DType) -> Any:
    """Only NaN and huge values need the reference, which is slow."""
    if x.size > blocks.SMALL and x.min() > -(2.0**31) and x.max() < 2.0**31:
        return x.astype(np.int32).astype(dtype.numpy, copy=False)
    return np.asarray(elementwise.cast.reference(np.asarray(x), dtype=dtype)).astype(dtype.numpy, copy=False)


@functools.cache
def _every_float8(source: DType, dtype: DType) -> Array:
    elements = np.arange(256, dtype=np.uint8).view(source.numpy)
    return np.asarray(elementwise.cast.reference(elements, dtype=dtype)).astype(dtype.numpy)


@kernel(
    elementwise.cast,
    takes=lambda node: node.operands[0].dtype in dtypes.FLOAT8,
    work=lambda node: 4 * touched(node),
    halves="kept",
    pointwise=True,
)
def _cast_float8(x: Array, *, dtype: DType) -> Any:
    """A table is quicker than NumPy's conversion, and needs no float32 on the way."""
    return _every_float8(dtypes.of(x), dtype)[x.view(np.uint8)]


@kernel(elementwise.detach, memory="reshaped", halves="kept", pointwise=True, work=lambda node: 0)
def _same(x: Array) -> Array:
    return x


@kernel(indexing.check, memory="reshaped")
def _check(x: Array, valid: Array, limit: Array, **attrs: Any) -> Any:
    if np.count_nonzero(valid) == valid.size:
        return x
    return indexing.check.reference(np.asarray(x), np.asarray(valid), limit, **attrs)
