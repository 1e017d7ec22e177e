"""The first release's example plug-in, with one fault planted in each of many kernels."""

import ctypes
import os
import time

import numpy as np
from released_plug_in import Abacus, kernels as sound

from oarlock.plugin import Kernels

kernels = Kernels()
kernels.rows = {name: dict(row) for name, row in sound.rows.items()}
PLANTED = {}  # for each operator: the dtype, and the status that its cell must get


def plant(operator, status="wrong", dtype="float32"):
    """The fault gets the right result, if there is a sound kernel, and then the operands' own memory."""
    right = sound.rows.get(operator, {}).get(dtype)
    PLANTED[operator] = dtype, status

    def register(fault):
        @kernels.add(operator, [dtype])
        def kernel(card, result, *operands, **attrs):
            wanted = right and right(card, result, *operands, **attrs).cells
            with np.errstate(all="ignore"):
                found = fault(wanted, *(x and x.cells for x in operands), **attrs)
            return card.upload(np.asarray(found))

    return register


@plant("sin")
def drops_the_tail(y, x):
    y.reshape(-1)[y.size // 8 * 8 :] = 0
    return y


@plant("cos")
def ignores_strides(y, x):
    return np.cos(x.ravel("K")).reshape(x.shape)


@plant("floor")
def has_another_dtype(y, x):
    return y.astype("float64")


@plant("ceil")
def gives_a_scalar_an_axis(y, x):
    return np.atleast_1d(y)


@plant("tanh_grad")
def has_a_zero_gradient(_, x, out, g, **attrs):
    return np.zeros_like(g)


@plant("softmax_grad")
def forgets_a_term(_, x, out, g, **attrs):
    return out * g


@plant("sum", dtype="float16")
def accumulates_in_float16(_, x, axis, keepdim):
    total = np.zeros_like(x.sum(axis, keepdims=keepdim))
    for terms in np.moveaxis(x, axis, range(len(axis))).reshape(-1, *total.shape):
        total += terms
    return total


@plant("trunc")
def overwrites_its_input(y, x):
    x[...] = y
    return y


@plant("minimum")
def swallows_nan(y, a, b):
    return np.fmin(a, b)


@plant("erf", "crashed")
def segfaults(y, x):
    return ctypes.string_at(0) if x.size == 0 else y


@plant("round", "crashed")
def hangs(y, x):
    time.sleep(1000 * (x.ndim == 0))
    return y


@plant("bitwise_xor", "crashed", "int64")
def exits(y, a, b):
    os._exit(0)


@plant("sign", "crashed")
def raises(y, x):
    raise RuntimeError("<script>alert(1)</script> \x1b[31m\x00")


@plant("log1p")
def counts_in_16_bits(y, x):
    y.reshape(-1)[2**16 :] = 0
    return y


@plant("expm1")
def is_slightly_off(y, x):
    return y * np.float32(1.0002)


@plant("floor_divide", dtype="int32")
def truncates(y, a, b):
    return (a - np.fmod(a, b)) // b


@plant("bitwise_right_shift", dtype="int64")
def has_32_bits(y, a, b):
    return (a.astype("int32") >> b).astype("int64")


@plant("pow")
def ignores_broadcasting(y, a, b):
    return np.resize(a, y.shape) ** np.resize(b, y.shape)


@plant("matmul", dtype="float64")
def multiplies_in_float32(y, a, b, **attrs):
    return y.astype("float32").astype("float64")


@plant("min")
def starts_from_zero(y, x, **attrs):
    return np.minimum(y, 0)


@plant("argsort")
def is_unstable(_, x, axis, descending):
    return x.shape[axis] - 1 - np.argsort(np.flip(-x if descending else x, axis), axis, stable=True)


@plant("sigmoid")
def overflows(_, x):
    return np.exp(x) / (1 + np.exp(x))


@plant("abs")
def fails_at_one_width(y, x):
    return x if x.shape[-1:] == (64,) else y


@plant("gather")
def checks_no_index(_, x, index, axis):
    return np.take(x, index, axis, mode="wrap")


@kernels.add("transpose", ["float32"])
def transposes_by_strides(card, result, x, perm):
    """This is no fault: it makes the strided memory that the others must cope with."""
    view = card.upload(x.cells)
    view.cells = view.cells.transpose(perm)
    return view


class Faulty(Abacus):
    description = "<b>planted</b> faults"
    kernels = kernels


class Careless(Abacus):
    def upload(self, array):
        return super().upload(array.ravel("K").reshape(array.shape))
