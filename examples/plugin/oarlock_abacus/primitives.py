"""Kernels for the primitives, which make every composite and gradient run. `erf` of halves falls back."""

import functools
import math

import numpy as np
from scipy.special import erf

from oarlock_abacus.library import ALL, BITS, FLOATS, INTEGERS, NUMBERS, WIDE_FLOATS, launch

# Elementwise operators. Their operands broadcast, and have one dtype.
elementwise = functools.partial(launch, reuses=[(0, 1, 2)])
for name in "floor", "ceil", "trunc", "sqrt", "divide", "exp", "expm1", "log", "log1p", "sin", "cos", "tanh":
    elementwise(name, FLOATS, getattr(np, name))
for name in ["abs", "sign", "subtract", "floor_divide", "remainder"]:
    elementwise(name, NUMBERS, getattr(np, name))
for name in ["add", "multiply", "maximum", "minimum", "equal", "less_equal", "where"]:
    elementwise(name, ALL, getattr(np, name))
for name in ["bitwise_not", "bitwise_and", "bitwise_or", "bitwise_xor"]:
    elementwise(name, BITS, getattr(np, name))
elementwise("round", FLOATS, np.rint)
elementwise("atan", FLOATS, np.arctan)
elementwise("erf", WIDE_FLOATS, erf)
elementwise("pow", FLOATS, np.power)
elementwise("neg", NUMBERS, np.negative)
elementwise("less_than", ALL, np.less)
elementwise("bitwise_left_shift", INTEGERS, np.left_shift)
elementwise("bitwise_right_shift", INTEGERS, np.right_shift)


@launch("logical_right_shift", INTEGERS)
def logical_right_shift(x, y):
    unsigned = f"u{x.itemsize}"
    return (x.astype(unsigned) >> y.astype(unsigned)).astype(x.dtype)


@launch("cast", ALL)
def cast(x, dtype):
    if x.dtype.kind == "f" and dtype.name in INTEGERS:  # NaN is 0, and the rest saturates at 64 bits
        x = np.where(x >= 2.0**63, 2**63 - 1, np.nan_to_num(x).clip(-(2.0**63)).astype("int64"))
    return x.astype(dtype.name)


# Moving elements.
launch("reshape", ALL, lambda x, shape: x.reshape(shape))
launch("transpose", ALL, lambda x, perm: x.transpose(perm))
launch("expand", ALL, lambda x, shape: x)  # writing it to the result broadcasts it
launch("concat", ALL, lambda *parts, axis: np.concatenate(parts, axis))
launch("nonzero", ALL, lambda x, shape: np.argwhere(x).reshape(shape))
launch("iota", INTEGERS, lambda shape, dtype: np.arange(math.prod(shape)).reshape(shape))
launch("take_rows", ALL, lambda x, index, axis: np.take(x, index, axis, mode="clip"))


@launch("put_rows", ALL, reuses=[(0,)])
def put_rows(x, index, rows, axis, accumulate):
    result, where = np.array(x), (*[slice(None)] * axis, index.clip(0, x.shape[axis] - 1))
    if accumulate:
        np.add.at(result, where, rows)
    else:
        result[where] = rows
    return result


def region(whole, part, starts, axes, steps):
    """The positions along each axis. A start is moved as little as makes the region fit."""
    positions = [np.arange(count) for count in part]
    for axis, start, step in zip(axes, starts, steps):
        offsets = positions[axis] * step
        first = np.clip(start, -offsets.min(initial=0), whole[axis] - 1 - offsets.max(initial=0))
        positions[axis] = first + offsets
    return np.ix_(*positions)


@launch("strided_slice", ALL)
def strided_slice(x, *starts, axes, shape, steps):
    return x[region(x.shape, shape, starts, axes, steps)]


@launch("set_value", ALL, reuses=[(0,)])
def set_value(x, value, *starts, axes, steps):
    result = np.array(x)
    result[region(x.shape, value.shape, starts, axes, steps)] = value
    return result


# Reductions and products.
for name, dtypes in {"sum": NUMBERS, "prod": NUMBERS, "max": ALL, "min": ALL}.items():
    launch(name, dtypes, lambda x, axis, keepdim, name=name: getattr(x, name)(axis, keepdims=keepdim))


@launch("argsort", ALL)
def argsort(x, axis, descending):
    """Equal elements keep their order, either way."""
    if not descending:
        return x.argsort(axis, "stable")
    return x.shape[axis] - 1 - np.flip(np.flip(x, axis).argsort(axis, "stable"), axis)


@launch("matmul", NUMBERS)
def matmul(x, y, transpose_x, transpose_y):
    return (x.swapaxes(-1, -2) if transpose_x else x) @ (y.swapaxes(-1, -2) if transpose_y else y)


# Sliding windows, from which convolution, pooling and their gradients are made.
def covered(image, window):
    """The paddings, and for each cell of each window its position in the padded image."""
    rank, positions = len(window), []
    for axis, (slide, length) in enumerate(zip(window, image[-rank:])):
        shape = [1] * (2 * rank)
        shape[axis], shape[rank + axis] = slide.count(length), slide.size
        firsts, taps = np.ogrid[: slide.count(length), : slide.size]
        positions.append((firsts * slide.stride + taps * slide.dilation).reshape(shape))
    paddings = [(0, 0)] * (len(image) - rank) + [(slide.before, slide.after) for slide in window]
    return paddings, (..., *positions)


@launch("windows", ALL)
def windows(x, window, fill):
    paddings, cells = covered(x.shape, window)
    return np.pad(x, paddings, constant_values=fill)[cells]


@launch("overlap_add", NUMBERS)
def overlap_add(x, window, shape):
    paddings, cells = covered(shape, window)
    padded = np.pad(np.zeros(shape, x.dtype), paddings)
    np.add.at(padded, cells, x)
    return padded[tuple(slice(before, before + size) for (before, _), size in zip(paddings, shape))]
