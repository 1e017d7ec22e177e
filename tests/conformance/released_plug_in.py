"""A whole device plug-in. NumPy plays the vendor's driver and kernel library, so it is a simulator.

It has kernels for the primitives, which makes every composite and every gradient run, and one fused kernel.
It has no sort and no half precision, so those fall back to the CPU.
"""

import math

import numpy as np
from scipy.special import erf

from oarlock.plugin import KernelDevice, Kernels

FLOATS = ["float32", "float64"]
INTEGERS = ["int32", "int64"]
NUMBERS = FLOATS + INTEGERS
BITS = ["bool", *INTEGERS]
ALL = ["bool", *NUMBERS]

kernels = Kernels()


class Allocation:
    """A block of the card's memory. It is freed when Oarlock lets go of it."""

    def __init__(self, card, shape, dtype):
        self.card, self.cells = card, np.empty(shape, dtype)
        card.allocated += self.cells.nbytes

    def __del__(self):
        self.card.allocated -= self.cells.nbytes


class Abacus(KernelDevice):
    description = "An example plug-in, on NumPy"
    simulated = True
    kernels = kernels

    @classmethod
    def count(cls):
        return 2

    def __init__(self, index):
        super().__init__(index)
        self.allocated = 0

    def upload(self, array):
        memory = Allocation(self, array.shape, array.dtype)
        memory.cells[...] = array
        return memory

    def download(self, memory):
        return memory.cells.copy()

    def memory(self):
        return {"allocated": self.allocated}


def launch(operator, dtypes, routine=None):
    """Makes a kernel of a library routine: it allocates the result, and lets the routine fill it."""

    def register(routine):
        @kernels.add(operator, dtypes)
        def kernel(card, result, *operands, **attrs):
            memory = Allocation(card, result.shape, result.dtype.name)
            with np.errstate(all="ignore"):
                memory.cells[...] = routine(*(operand.cells for operand in operands), **attrs)
            return memory

    return register(routine) if routine else register


# Elementwise operators. Their operands broadcast, and have one dtype.
for name in ["floor", "ceil", "trunc", "sqrt", "divide"]:
    launch(name, FLOATS, getattr(np, name))
for name in ["exp", "expm1", "log", "log1p", "sin", "cos", "tanh"]:
    launch(name, FLOATS, getattr(np, name))
for name in ["abs", "sign", "subtract", "floor_divide", "remainder"]:
    launch(name, NUMBERS, getattr(np, name))
for name in ["add", "multiply", "maximum", "minimum", "equal", "less_equal", "where"]:
    launch(name, ALL, getattr(np, name))
for name in ["bitwise_not", "bitwise_and", "bitwise_or", "bitwise_xor"]:
    launch(name, BITS, getattr(np, name))
launch("round", FLOATS, np.rint)
launch("atan", FLOATS, np.arctan)
launch("erf", FLOATS, erf)
launch("pow", FLOATS, np.power)
launch("neg", NUMBERS, np.negative)
launch("less_than", ALL, np.less)
launch("bitwise_left_shift", INTEGERS, np.left_shift)
launch("bitwise_right_shift", INTEGERS, np.right_shift)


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
launch("iota", INTEGERS, lambda shape, dtype: np.arange(math.prod(shape)).reshape(shape))
launch("take_rows", ALL, lambda x, index, axis: np.take(x, index, axis, mode="clip"))


@launch("put_rows", ALL)
def put_rows(x, index, rows, axis, accumulate):
    result, where = x.copy(), (*[slice(None)] * axis, index.clip(0, x.shape[axis] - 1))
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


@launch("set_value", ALL)
def set_value(x, value, *starts, axes, steps):
    result = x.copy()
    result[region(x.shape, value.shape, starts, axes, steps)] = value
    return result


# Reductions and products.
for name, dtypes in {"sum": NUMBERS, "prod": NUMBERS, "max": ALL, "min": ALL}.items():
    launch(name, dtypes, lambda x, axis, keepdim, name=name: getattr(x, name)(axis, keepdims=keepdim))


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


# A composite that has a kernel is handed over whole, and not opened into primitives.
@launch("softmax", FLOATS)
def softmax(x, axis):
    weights = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return weights / weights.sum(axis, keepdims=True)
