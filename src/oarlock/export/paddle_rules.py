"""How each operator is written in a `.json` model. A composite with no rule that applies is decomposed.

A rule is a body, like a composite's: it may call other operators, and `emit` gives an operation of the file.
"""

from __future__ import annotations

import itertools
import math
import operator
import os
from collections.abc import Callable, Sequence
from typing import Any

from oarlock.export import host_rules, list_rules
from oarlock.export.emitting import Number, emit, emit_all
from oarlock.graph import OPS, Dim, Op, Shape, Size, SizeScope, TensorType, Value, dtypes, evaluation, sizes
from oarlock.graph.dtypes import bool_, int32, int64
from oarlock.graph.sizes import Assumption
from oarlock.ops import control, convolution, distinct, movement, normalization, pooling
from oarlock.ops.creation import constant, iota, number_array
from oarlock.ops.define import replaced
from oarlock.ops.elementwise import complex_, maximum, minimum, to
from oarlock.ops.indexing import put_rows, take_rows
from oarlock.ops.movement import (
    concat,
    expand,
    filled,
    move_axis,
    narrow,
    pad,
    reshape,
    start_range,
    strided_slice,
    transpose,
)
from oarlock.ops.reduction import reduced_shape, sum_
from oarlock.ops.windows import Window, counts

# `rule(type of the first result, *operands, **attrs)`
RULES: dict[Op, Callable[..., Any]] = host_rules.RULES | list_rules.RULES


def int_array(items: Sequence[Size | Value]) -> Value:
    type = TensorType(int64, (len(items),))
    if all(isinstance(item, int) for item in items):
        return emit("full_int_array", type, value=tuple(items))
    return emit("stack", type, [x if isinstance(x, Value) else constant(value=x, dtype=int64) for x in items])


def _one(number: Any, dtype: Any = int32) -> Value:
    return emit("full", TensorType(dtype, (1,)), shape=(1,), value=number, dtype=dtype)


def empty(type: TensorType) -> Value:
    """A tensor with no elements."""
    return emit("full_with_tensor", type, _one(0, dtypes.float32), int_array(type.shape), dtype=type.dtype)


def _rule(name: str) -> Callable[[Callable[..., Any]], Any]:
    return lambda function: RULES.setdefault(OPS[name], function)


def _alike(name: str, kind: str, **fixed: Any) -> None:
    RULES[OPS[name]] = lambda out, *operands, **attrs: emit(kind, out, *operands, **attrs, **fixed)


_SAME_IN_FILES = """abs sign floor ceil round trunc sqrt exp expm1 log log1p sin cos atan tanh erf cast add
subtract multiply divide floor_divide remainder maximum minimum bitwise_not bitwise_and bitwise_or
bitwise_xor bitwise_left_shift bitwise_right_shift equal less_than less_equal transpose matmul relu6 sigmoid
silu gelu hardswish hardsigmoid leaky_relu softmax"""  # not log_softmax, which Paddle cuts off at -64
for _name in (*_SAME_IN_FILES.split(), "conj", "imag", "complex"):
    _alike(_name, _name)
_alike("pow", "elementwise_pow")
_alike("detach", "assign")
_alike("logical_right_shift", "bitwise_right_shift", is_arithmetic=False)
_rule("complex_function")(lambda out, x, function: emit(function, out, x))
_rule("neg")(lambda out, x: x * -1)
_rule("relu")(lambda out, x: emit("relu", out, x) if x.dtype.differentiable else None)
_rule("where")(lambda out, *operands: emit("where", out, *(expand(x, shape=out.shape) for x in operands)))
_rule("concat")(lambda out, *parts, axis: emit("concat", out, list(parts), _one(axis)))
_rule("cumsum")(lambda out, x, axis: emit("cumsum", out, x, _one(axis)))
_rule("nonzero")(lambda out, x, shape: emit("nonzero", out, x))


def _scaled(size: Value, factor: float) -> Value:
    """The width of a resized row: unlike arithmetic in floats, a predictor knows that before it runs."""
    type = TensorType(dtypes.float32, (1, 1, 1, SizeScope().symbol()))
    row = emit("full_with_tensor", type, _one(0, type.dtype), int_array([1, 1, 1, size]), dtype=type.dtype)
    resized = emit("nearest_interp", type, row, None, None, None, scale=(1.0, factor), align_corners=False)
    return reshape(narrow(emit("shape64", TensorType(int64, (4,)), resized), 0, 3, 1), shape=())


@_rule("constant")
def _constant(out: TensorType, *, value: Any, dtype: Any) -> Any:
    if isinstance(value, Dim):
        names = (*value.scope.symbols, *sorted(sizes.data_symbols([value])))
        symbols = {name: emit("size", TensorType(int64, ()), symbol=name) for name in names}
        size = evaluation.evaluate(value, symbols | {"scaled": _scaled}, minimum)
        return to(size, dtype)
    value = number_array(value, dtype).item()
    if isinstance(value, complex):
        return complex_(*(constant(value=x, dtype=dtypes.real_of(dtype)) for x in (value.real, value.imag)))
    if value != value:  # Paddle cannot read a NaN, even in its own files
        return constant(value=math.inf, dtype=dtype) - math.inf
    if dtype is int64 and abs(value) > 2**53:  # the file holds a double
        return reshape(int_array([int(value)]), shape=())
    return emit("full", out, shape=(), value=value, dtype=dtype)


@_rule("reshape")
def _reshape(out: TensorType, x: Value, *, shape: Shape) -> Any:
    if x.type is out:
        return x
    unknown = sum(isinstance(size, Dim) for size in shape)
    return emit(
        "reshape", out, x, int_array([-1 if unknown == 1 and isinstance(n, Dim) else n for n in shape])
    )


@_rule("expand")
def _expand(out: TensorType, x: Value, *, shape: Shape) -> Any:
    return x if x.type is out else emit("expand", out, x, int_array(shape))


@_rule("iota")
def _iota(out: TensorType, *, shape: Shape, dtype: Any) -> Any:
    bounds = (reshape(constant(value=n, dtype=dtype), shape=(1,)) for n in (0, out.size, 1))
    return reshape(emit("arange", TensorType(dtype, (out.size,)), *bounds, dtype=dtype), shape=shape)


def _reduction(name: str) -> None:
    @_rule(name)
    def fold(out: TensorType, x: Value, *, axis: tuple[int, ...], keepdim: bool) -> Any:
        typed = {"dtype": out.dtype} if name == "sum" else {}
        if axis and name in ("sum", "prod") and x.dtype is int32:  # Paddle widens it
            return to(OPS[name](to(x, int64), axis=axis, keepdim=keepdim), int32)
        return emit(name, out, x, int_array(axis), keepdim=keepdim, **typed) if axis else x


for _name in ("sum", "prod", "max", "min", "mean"):
    _reduction(_name)
for _name in ("argmax", "argmin"):
    _rule(_name)(
        lambda out, x, axis, keepdim, kind=_name: emit(kind, out, x, _one(axis, int64), keepdims=keepdim)
    )


@_rule("argsort")
def _argsort(out: TensorType, x: Value, **attrs: Any) -> Any:
    return emit_all("argsort", (x.type, out), x, **attrs)[1]


def _first(start: Value, size: Size, count: Size, step: int) -> Any:
    """A region's start, clamped so that it fits."""
    first, (least, greatest) = (
        start.number if isinstance(start, Number) else start,
        start_range(size, count, step),
    )
    if isinstance(first, Value):
        return maximum(minimum(first, greatest), least)
    return max(min(first, greatest), least) if isinstance(greatest, int) and isinstance(least, int) else first


@_rule("strided_slice")
def _slice(out: TensorType, x: Value, *starts: Value, axes: Any, shape: Shape, steps: Any) -> Any:
    for axis, start, step in zip(axes, starts, steps):
        count, first = shape[axis], _first(start, x.shape[axis], shape[axis], step)
        if sizes.surely_equal(step, 1):
            type = TensorType(x.dtype, replaced(x.shape, axis, count))
            x = emit(
                "slice",
                type,
                x,
                int_array([first]),
                int_array([first + count]),
                axes=(axis,),
                infer_flags=(-1,),
            )
        else:
            x = take_rows(x, iota(shape=(count,), dtype=int64) * step + first, axis=axis)
    return x


def _flat(x: Value) -> Value:
    return reshape(x, shape=(x.type.size,))


@_rule("set_value")
def _set_value(out: TensorType, x: Value, value: Value, *starts: Value, **region: Any) -> Any:
    axes, counts = region["axes"], [value.shape[axis] for axis in region["axes"]]
    # Paddle's own operation fails on an empty tensor, which is common where the data decides a size.
    steady = all(isinstance(n, int) and n for n in counts) and not sizes.data_symbols(x.shape)
    if steady and set(region["steps"]) == {1} and x.ndim <= 6:
        firsts = [_first(start, x.shape[axis], n, 1) for start, axis, n in zip(starts, axes, counts)]
        bounds = firsts, [first + n for first, n in zip(firsts, counts)], region["steps"]
        return emit("set_value_with_tensor", out, x, value, *map(int_array, bounds), axes=axes)
    cells = strided_slice(iota(shape=x.shape, dtype=int64), *starts, shape=value.shape, **region)
    return reshape(put_rows(_flat(x), _flat(cells), _flat(value), axis=0, accumulate=False), shape=x.shape)


def _clamped(index: Value, size: Size) -> Value:
    return maximum(minimum(_flat(index), size - 1), 0)


@_rule("take_rows")
def _take_rows(out: TensorType, x: Value, index: Value, *, axis: int) -> Any:
    type = TensorType(x.dtype, replaced(x.shape, axis, index.type.size))
    return reshape(emit("index_select", type, x, _clamped(index, x.shape[axis]), axis=axis), shape=out.shape)


@_rule("put_rows")
def _put_rows(out: TensorType, x: Value, index: Value, rows: Value, *, axis: int, accumulate: bool) -> Any:
    if sizes.surely_equal(rows.type.size, 0):
        return x
    if accumulate:
        return emit("index_add", out, x, _clamped(index, x.shape[axis]), rows, axis=axis)
    target = move_axis(x, axis, 0)
    written = emit("scatter", target.type, target, _clamped(index, x.shape[axis]), move_axis(rows, axis, 0))
    return move_axis(written, 0, axis)


@_rule("check")
def _check(out: TensorType, x: Value, valid: Value, limit: Value, **attrs: Any) -> Any:
    """The format has no assertion, so a bad value makes a lookup fail."""
    failed = sum_(_flat(to(~valid, int64)), axis=(0,), keepdim=True)
    zero = emit("index_select", failed.type, _one(0, int64), failed, axis=0)
    return x + to(reshape(zero, shape=()), x.dtype)


def _assumed(out: TensorType, x: Value, *, assumption: Assumption) -> Value:
    """Where the assumption fails, so does a reshape. `x` passes through a slice that needs its result."""
    excess, _, problem, line = assumption
    note, one = f"{os.path.basename(line)}: {problem}", TensorType(int64, (1,))
    zero = emit("reshape", one, int_array([0]), int_array([1 + excess * excess]), _note=note)
    rows = x if x.ndim else reshape(x, shape=(1,))
    whole = emit("slice", rows.type, rows, zero, int_array([2**31 - 1]), axes=(0,), infer_flags=(-1,))
    return reshape(whole, shape=x.shape)


def _read_sizes(out: None, x: Value, *, defines: Sequence[Dim]) -> Any:
    for n, symbol in enumerate(defines):
        element = reshape(narrow(_flat(x), 0, n, 1) if len(defines) > 1 else x, shape=())
        emit_all("define", (), to(element, int64), symbol=sizes.source(symbol), axis=None)
    return []


def _unique_rows(out: TensorType, x: Value, **_: Any) -> Any:
    types = [TensorType(x.dtype, (*out.shape, *x.shape[1:])), out, TensorType(int64, x.shape[:1]), out]
    asked = {"return_index": True, "return_inverse": True, "return_counts": True, "is_sorted": True}
    return emit_all("unique", types, x, axis=(0,) * (x.ndim > 1), dtype=int64, **asked)[1:]


RULES[distinct.unique_rows] = _unique_rows
RULES[control.read_sizes] = _read_sizes
RULES[control.assert_] = lambda out, flag, message: emit_all("assert", (), flag, [flag], _note=message)
RULES[control.assumed] = _assumed
RULES[movement.squeeze] = lambda out, x, axis: emit("squeeze", out, x, int_array(axis))


@_rule("embedding")
def _embedding(out: TensorType, ids: Value, weight: Value, *, padding_idx: int | None) -> Any:
    return emit("embedding", out, ids, weight, padding_idx=-1 if padding_idx is None else padding_idx)


@_rule("pad")
def _pad(out: TensorType, x: Value, value: Value, *, paddings: Any) -> Any:
    for axis, (before, after) in enumerate(paddings):
        sides = [expand(value, shape=replaced(x.shape, axis, n)) if n else None for n in (before, after)]
        x = concat(*filter(None, [sides[0], x, sides[1]]), axis=axis) if before or after else x
    return x


def _covered(axis: Window, count: Size) -> Value:
    """For each window and each of its cells, the position in the padded axis."""
    return (
        iota(shape=(count, 1), dtype=int64) * axis.stride
        + iota(shape=(axis.size,), dtype=int64) * axis.dilation
    )


@_rule("windows")
def _windows(out: TensorType, x: Value, *, window: tuple[Window, ...], fill: float) -> Any:
    first, rank = x.ndim - len(window), x.ndim + len(window)
    counts(x.shape, window)  # for what it assumes, since no operation below would refuse a short axis
    sides = ((0, 0),) * first + tuple((axis.before, axis.after) for axis in window)
    x = pad(x, constant(value=fill, dtype=x.dtype), paddings=sides)
    for n, axis in enumerate(window):
        x = take_rows(x, _covered(axis, out.shape[first + n]), axis=first + 2 * n)
    return transpose(x, perm=(*range(first), *range(first, rank, 2), *range(first + 1, rank, 2)))


@_rule("overlap_add")
def _overlap_add(out: TensorType, x: Value, *, window: tuple[Window, ...], shape: Shape) -> Any:
    first = len(shape) - len(window)
    pairs = itertools.chain(*((n, n + len(window)) for n in range(first, len(shape))))
    x = transpose(x, perm=(*range(first), *pairs))
    for n, axis in enumerate(window, first):
        cells = _flat(_covered(axis, x.shape[n]))
        rows = reshape(x, shape=(*x.shape[:n], cells.shape[0], *x.shape[n + 2 :]))
        blank = filled(0, x.dtype, replaced(rows.shape, n, axis.before + shape[n] + axis.after))
        x = narrow(put_rows(blank, cells, rows, axis=n, accumulate=True), n, axis.before, shape[n])
    return x


def _sides(paddings: Any) -> tuple[int, ...]:
    even = all(before == after for before, after in paddings)
    return tuple(pair[0] for pair in paddings) if even else tuple(itertools.chain(*paddings))


@_rule("conv2d")
def _conv2d(out: TensorType, x: Value, weight: Value, *, paddings: Any, **attrs: Any) -> Any:
    return emit("conv2d", out, x, weight, paddings=_sides(paddings), **attrs)


@_rule("conv2d_transpose")
def _conv2d_transpose(
    out: TensorType, x: Value, weight: Value, *, shape: Shape, groups: int, **sliding: Any
) -> Any:
    window, _ = convolution.geometry(shape, weight.shape, groups, **sliding)
    extra = tuple(
        size - ((count - 1) * axis.stride + axis.span - axis.before - axis.after)
        for size, count, axis in zip(shape[2:], x.shape[2:], window)
    )
    if not all(isinstance(n, int) for n in extra):
        return None
    attrs = sliding | {"paddings": _sides(sliding["paddings"]), "groups": groups}
    return emit("conv2d_transpose", out, x, weight, int_array(()), output_padding=extra, **attrs)


def _pool(
    kind: str, out: TensorType, x: Value, *, kernel_size: Any, paddings: Any, ceil_mode: bool, **attrs: Any
) -> Any:
    """Only for the windows on which Paddle has no quirks."""
    if ceil_mode or any(before != after or before >= n for n, (before, after) in zip(kernel_size, paddings)):
        return None
    return emit(
        "pool2d", out, x, int_array(kernel_size), paddings=_sides(paddings), pooling_type=kind, **attrs
    )


@_rule("max_pool2d")
def _max_pool2d(out: TensorType, x: Value, **attrs: Any) -> Any:
    peaks = _pool("max", out, x, **attrs)
    return peaks and [peaks, pooling.max_pool2d.body(x, **attrs)[1]]


_rule("avg_pool2d")(lambda out, x, **attrs: _pool("avg", out, x, **attrs))
_rule("adaptive_avg_pool2d")(
    lambda out, x, output_size: emit(
        "pool2d", out, x, int_array(output_size), pooling_type="avg", adaptive=True
    )
)


@_rule("batch_norm")
def _batch_norm(out: TensorType, x: Value, *vectors: Any, axis: int, epsilon: float) -> Any:
    if axis != 1 or x.ndim > 5 or any(vector is None or vector.dtype is not x.dtype for vector in vectors):
        return None
    types = [out, *[vectors[0].type] * 4, TensorType(x.dtype, (0,))]
    return emit("batch_norm", types, x, *vectors, epsilon=epsilon)


@_rule("layer_norm")
def _layer_norm(out: TensorType, x: Value, weight: Any, bias: Any, **attrs: Any) -> Any:
    if attrs["begin_norm_axis"] == 0 or any(
        vector and vector.dtype is not x.dtype for vector in (weight, bias)
    ):
        return None
    moment = TensorType(x.dtype, reduced_shape(x.shape, range(attrs["begin_norm_axis"], x.ndim), False))
    y = emit("layer_norm", [out, moment, moment], x, weight and _flat(weight), bias and _flat(bias), **attrs)
    return [y, *normalization.layer_norm.body(x, weight, bias, **attrs)[1:]]


def _resize(method: str, out: TensorType, x: Value, shape: Shape, scales: Any, **attrs: Any) -> Any:
    if x.ndim != 4 or len(shape) != 2 or not x.dtype.differentiable or (any(scales) and not all(scales)):
        return None
    scale = scales if all(scales) else ()
    implied = map(sizes.scaled, x.shape[2:], scale)
    size = None if scale and all(map(sizes.surely_equal, implied, shape)) else to(int_array(shape), int32)
    return emit(f"{method}_interp", out, x, size, None, None, scale=scale, interp_method=method, **attrs)


_rule("nearest_interp")(
    lambda out, x, shape, scales: _resize("nearest", out, x, shape, scales, align_corners=False, align_mode=0)
)


@_rule("linear_interp")
def _linear_interp(out: TensorType, x: Value, *, shape: Shape, scales: Any, coordinates: str) -> Any:
    placing = {
        "align_corners": coordinates == "align_corners",
        "align_mode": int(coordinates == "asymmetric"),
    }
    return _resize("bilinear", out, x, shape, scales, **placing)


@_rule("print")
def _print(out: None, x: Value, *, message: str, limit: int, turns: Any) -> Any:
    emit("print", x.type, x, message=message, summarize=limit, first_n=operator.length_hint(turns) or -1)
    return []


def random_half_key(serial: int) -> Value:
    drawn = emit(
        "randint", TensorType(int32, (1,)), int_array([1]), low=0, high=2**31 - 1, dtype=int32, _serial=serial
    )
    return reshape(drawn, shape=())


# Paddle has kernels of these in every dtype. For other operators, narrow dtypes are widened first.
_ANY_DTYPE = """cast reshape transpose detach print check by_phase bitwise_not bitwise_and bitwise_or
bitwise_xor bitwise_left_shift bitwise_right_shift logical_right_shift"""
IN_ANY_DTYPE = {OPS[name] for name in _ANY_DTYPE.split()} | {control.assert_, *list_rules.RULES}
WIDER = dict.fromkeys([bool_, dtypes.uint8, dtypes.int8, dtypes.int16], int32)
WIDER |= dict.fromkeys([*dtypes.FLOAT8, *dtypes.HALVES], dtypes.float32)
