"""ONNX rules for elementwise operators, reductions, products and random numbers."""

from __future__ import annotations

import functools

import numpy as np

from oarlock.export.onnx.nodes import Known, LackingError, emit, emit_all, has, ints, known, rule, target
from oarlock.graph import OPS, Dim, DType, Op, Shape, TensorType, Value
from oarlock.graph.dtypes import accumulator, bool_, float32, float64, int32, int64
from oarlock.ops import arithmetic, elementwise as ops, linear, random, reduction, sorting, special
from oarlock.ops.creation import constant
from oarlock.ops.elementwise import abs_, equal, exp, floor, log, minimum, to, where
from oarlock.ops.indexing import take_rows
from oarlock.ops.movement import filled, move_axis, narrow, reshape

_ON_FLAGS = (
    "add:Or multiply:And maximum:Or minimum:And bitwise_and:And bitwise_or:Or bitwise_xor:Xor bitwise_not:Not"
)
_ALIKE = """neg:Neg abs:Abs sign:Sign floor:Floor ceil:Ceil round:Round sqrt:Sqrt exp:Exp log:Log sin:Sin
cos:Cos tan:Tan asin:Asin acos:Acos atan:Atan sinh:Sinh cosh:Cosh tanh:Tanh asinh:Asinh acosh:Acosh
atanh:Atanh erf:Erf add:Add subtract:Sub multiply:Mul divide:Div pow:Pow maximum:Max minimum:Min equal:Equal
less_than:Less less_equal:LessOrEqual greater_than:Greater greater_equal:GreaterOrEqual where:Where
bitwise_and:BitwiseAnd bitwise_or:BitwiseOr bitwise_xor:BitwiseXor bitwise_not:BitwiseNot det:Det"""


def _on_flags(kind: str, out: TensorType, *operands: Value) -> Value | None:
    return emit(kind, out, *operands) if out.dtype is bool_ else None


def _alike(kind: str, out: TensorType, *operands: Value) -> Value:
    """Runtimes fuse a constant only if it comes second, and a lone number only if it has no axes."""
    if kind in ("Add", "Mul") and isinstance(operands[0], Known):
        operands = operands[::-1]
    if any(x.ndim == out.ndim for x in operands if not isinstance(x, Known)):
        operands = tuple(
            known(x.array.reshape(())) if isinstance(x, Known) and x.array.size == 1 else x for x in operands
        )
    return emit(kind, out, *operands)


for _pairs, _write in ((_ON_FLAGS, _on_flags), (_ALIKE, _alike)):
    for _name, _kind in (pair.split(":") for pair in _pairs.split()):
        rule(OPS[_name])(functools.partial(_write, _kind))

rule(ops.detach)(lambda out, x: x)
rule(ops.trunc)(lambda out, x: where(x < 0, ops.ceil(x), floor(x)))
rule(ops.expm1)(lambda out, x: ops.tanh(x * 0.5) * (exp(x) + 1))  # exact, and loses no digits near 0
rule(special.copysign)(lambda out, x, y: where((y < 0) | (1 / y < 0), -abs_(x), abs_(x)))
# For the first opsets, which lack these or their dtypes.
rule(ops.less_equal)(lambda out, x, y: (x < y) | equal(x, y))
rule(ops.maximum)(lambda out, x, y: where(x < y, y, x))
rule(ops.minimum)(lambda out, x, y: where(y < x, y, x))


for _op in (ops.erf, ops.atan):  # runtimes have them in no greater precision
    rule(_op)(lambda out, x, op=_op: to(op(to(x, float32)), float64) if x.dtype is float64 else None)


@rule(ops.cast)
def _cast(out: TensorType, x: Value, *, dtype: DType) -> Value | None:
    return emit("Cast", out, x, to=dtype)


@rule(constant)
def _size(out: TensorType, *, value: Dim, dtype: DType) -> Value:
    scalar = emit("Squeeze", TensorType(int64, ()), ints([value]), axes=(0,))
    target().sizes[scalar] = value
    return to(scalar, dtype)


@rule(ops.log1p)
def _log1p(out: TensorType, x: Value) -> Value:
    """Near 0, the part of `x` that the sum lost is put back."""
    total = 1 + x
    return log(total) - where(abs_(x) < 0.5, (total - 1 - x) / total, 0)


@rule(arithmetic.clip)
def _clip(out: TensorType, x: Value, low: Value, high: Value) -> Value | None:
    return None if low.ndim or high.ndim else emit("Clip", out, x, min=low, max=high)


def _divisor(y: Value) -> Value:
    """An integer division by zero would end the process that runs the model."""
    return y if isinstance(y, Known) and y.array.all() else where(equal(y, 0), 1, y)


@rule(ops.remainder)
def _remainder(out: TensorType, x: Value, y: Value) -> Value:
    if x.dtype.kind == "int":
        return emit("Mod", out, x, _divisor(y))
    rest = emit("Mod", out, x, y, fmod=1)
    return where(((rest < 0) & (y > 0)) | ((rest > 0) & (y < 0)), rest + y, rest)


@rule(ops.floor_divide)
def _floor_divide(out: TensorType, x: Value, y: Value) -> Value:
    if x.dtype.kind != "int":
        return where(equal(y, 0), x / y, floor((x - ops.remainder(x, y)) / y + 0.5))
    divisor = _divisor(y)
    quotient = emit("Div", out, x - emit("Mod", out, x, divisor), divisor)
    return quotient if divisor is y else where(equal(y, 0), 0, quotient)


rule(ops.bitwise_not)(lambda out, x: (-1 if x.dtype.bounds[0] else x.dtype.bounds[1]) - x)


def _bit_by_bit(op: Op, out: TensorType, *operands: Value) -> Value | None:
    """For the opsets before 18."""
    if not target().is_asked_for:
        return None
    places = known(np.arange(8 * out.dtype.itemsize), out.dtype)
    shifted = (ops.bitwise_right_shift(reshape(x, shape=(*x.shape, 1)), places) for x in operands)
    terms = where(op(*(equal(ops.remainder(x, 2), 1) for x in shifted)), _power_of_two(places), 0)
    # `ReduceSum` may add integers as floats.
    return reshape(
        narrow(reduction.cumsum(terms, axis=out.ndim), out.ndim, places.shape[0] - 1, 1), shape=out.shape
    )


for _op in ops.bitwise_and, ops.bitwise_or, ops.bitwise_xor:
    rule(_op)(functools.partial(_bit_by_bit, _op))


def _power_of_two(count: Value) -> Value:
    """It wraps as a shift does, and is 0 for a count that is negative or too great."""
    bits = 8 * count.dtype.itemsize
    powers = np.left_shift(
        np.ones(bits + 2, count.dtype.numpy), np.arange(-1, bits + 1).astype(count.dtype.numpy)
    )
    return take_rows(known(powers), to(count, int64) + 1, axis=0)


def _shifted_right(out: TensorType, x: Value, count: Value) -> Value:
    bits = 8 * x.dtype.itemsize - (x.dtype.bounds[0] < 0)
    return where((count < 0) | (count >= bits), 0 - to(x < 0, x.dtype), x // _power_of_two(count))


# ONNX shifts only unsigned numbers, in few dtypes.
rule(ops.bitwise_left_shift)(lambda out, x, count: x * _power_of_two(count))
rule(ops.bitwise_right_shift)(_shifted_right)


@rule(ops.logical_right_shift)
def _shifted_logically(out: TensorType, x: Value, count: Value) -> Value:
    bits = 8 * x.dtype.itemsize
    shifted = _shifted_right(out, x, count) + where(x < 0, _power_of_two(bits - count), 0)
    return where((count < 0) | (count >= bits), 0, shifted)


def _reduction(kind: str, out: TensorType, x: Value, *, axis: tuple[int, ...], keepdim: bool) -> Value:
    return emit(kind, out, x, axes=axis, keepdims=keepdim) if axis else x


for _op, _kind in [
    (reduction.sum_, "Sum"),
    (reduction.prod, "Prod"),
    (reduction.max_, "Max"),
    (reduction.min_, "Min"),
]:
    rule(_op)(functools.partial(_reduction, f"Reduce{_kind}"))
rule(reduction.mean)(functools.partial(_reduction, "ReduceMean"))
rule(reduction.argmax)(lambda out, x, axis, keepdim: emit("ArgMax", out, x, axis=axis, keepdims=keepdim))
rule(reduction.argmin)(lambda out, x, axis, keepdim: emit("ArgMin", out, x, axis=axis, keepdims=keepdim))
rule(reduction.cumsum)(lambda out, x, axis: emit("CumSum", out, x, known(axis, int64)))


@rule(reduction.euclidean_norm)
def _norm(out: TensorType, x: Value, *, axis: tuple[int, ...], keepdim: bool) -> Value:
    return _reduction("ReduceL2", out, x, axis=axis, keepdim=keepdim) if axis else abs_(x)


@rule(reduction.nonzero)
def _nonzero(out: TensorType, x: Value, *, shape: Shape) -> Value:
    return move_axis(emit("NonZero", TensorType(int64, shape[::-1]), to(x, bool_)), 0, 1)


@rule(sorting.argtopk)
def _argtopk(out: TensorType, x: Value, *, axis: int, shape: Shape, descending: bool) -> Value:
    count = {"k": shape[axis]} if has("TopK", "k") else {"K": (shape[axis],)}
    order = {} if descending else {"largest": 0}
    return emit_all("TopK", [TensorType(x.dtype, shape), out], x, axis=axis, **count, **order)[1]


rule(sorting.argsort)(lambda out, x, **attrs: _argtopk(out, x, shape=x.shape, **attrs))


@rule(linear.matmul)
def _matmul(out: TensorType, x: Value, y: Value, *, transpose_x: bool, transpose_y: bool) -> Value:
    if x.ndim == y.ndim == 2 and x.dtype.kind == "float" and target().opset >= 11:  # before, it needs a bias
        return emit("Gemm", out, x, y, transA=transpose_x, transB=transpose_y)
    x, y = (move_axis(z, z.ndim - 1, z.ndim - 1 - flag) for z, flag in ((x, transpose_x), (y, transpose_y)))
    return emit("MatMul", out, x, y)


def _drawn(kind: str, low: Value, shape: Shape, dtype: DType) -> Value:
    """The runtime's own numbers, for a key that is new in each run. A fixed key keeps to Oarlock's hash."""
    if low not in target().keys:
        raise LackingError
    type = TensorType(dtype, shape)
    if shape and all(isinstance(size, int) for size in shape):
        return emit(kind, type, shape=shape, dtype=dtype, _key=low)
    return emit(f"{kind}Like", type, filled(0, dtype, shape), _key=low)


@rule(random.uniform)
def _uniform(out: TensorType, low: Value, high: Value, *, shape: Shape, dtype: DType) -> Value:
    unit = _drawn("RandomUniform", low, shape, accumulator(dtype))
    if dtype is unit.dtype:
        return unit
    steps = 2.0 ** random.SIGNIFICANT_BITS[dtype]
    return to(floor(unit * steps) / steps, dtype)  # rounding would reach 1


@rule(random.gaussian)
def _gaussian(out: TensorType, low: Value, high: Value, *, shape: Shape, dtype: DType) -> Value:
    return to(_drawn("RandomNormal", low, shape, accumulator(dtype)), dtype)


@rule(random.randint)
def _randint(out: TensorType, low: Value, high: Value, count: Value, *, shape: Shape) -> Value:
    return minimum(to(_drawn("RandomUniform", low, shape, float64) * to(count, float64), int64), count - 1)


def random_half_key(serial: int) -> Value:
    """For operators that use a key's bits."""
    limit = float(2**31 - 1)
    drawn = emit(
        "RandomUniform", TensorType(float64, (1,)), shape=(1,), dtype=float64, high=limit, _key=serial
    )
    scalar = emit("Squeeze", TensorType(float64, ()), drawn, axes=(0,))
    return emit("Cast", TensorType(int32, ()), scalar, to=int32)
