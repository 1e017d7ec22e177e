"""Each primitive, and the convolutions, in JAX. Where the two differ at the edges, the reference wins."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from oarlock.devices.xla import products, regions
from oarlock.devices.xla.modes import Modes
from oarlock.graph import OPS, DType, Op, dtypes
from oarlock.ops.creation import number_array
from oarlock.ops.define import replaced
from oarlock.ops.movement import start_range
from oarlock.ops.windows import Window

Ints = tuple[int, ...]


class Rule(NamedTuple):
    function: Callable[..., Array]
    takes_halves: bool  # if not, half-precision operands are widened for it
    takes_modes: bool  # before its operands


RULES: dict[Op, Rule] = {}


def _rule(
    name: str, takes_halves: bool = False, takes_modes: bool = False
) -> Callable[[Callable[..., Array]], Callable[..., Array]]:
    def register(function: Callable[..., Array]) -> Callable[..., Array]:
        RULES[OPS[name]] = Rule(function, takes_halves, takes_modes)
        return function

    return register


_SAME_NAME = """abs floor ceil trunc sqrt exp expm1 log log1p sin cos tanh add subtract multiply
maximum minimum bitwise_not bitwise_and bitwise_or bitwise_xor equal less_equal copysign nextafter
conj imag"""
_OTHER_NAME: dict[str, Callable[..., Array]] = {
    "neg": jnp.negative, "round": jnp.rint, "erf": lax.erf, "atan": jnp.arctan, "less_than": jnp.less,
    "lgamma": lax.lgamma, "erfinv": lax.erf_inv, "i0e": lax.bessel_i0e, "i1e": lax.bessel_i1e,
    "bitwise_left_shift": jnp.left_shift, "bitwise_right_shift": jnp.right_shift,
    "complex": lambda x, y: lax.complex(*jnp.broadcast_arrays(x, y)),
    "logical_right_shift": lambda x, y: lax.shift_right_logical(*jnp.broadcast_arrays(x, y)),
}  # fmt: skip
_MOVING: dict[str, Callable[..., Array]] = {
    "where": jnp.where,
    "detach": lambda x: x,
    "reshape": lambda x, shape: x.reshape(shape),
    "transpose": lambda x, perm: x.transpose(perm),
    "expand": lambda x, shape: jnp.broadcast_to(x, shape),
    "concat": lambda *xs, axis: jnp.concatenate(xs, axis),
    "constant": lambda value, dtype: jnp.asarray(number_array(value, dtype)),
    "iota": lambda shape, dtype: lax.iota(dtype.numpy, math.prod(shape)).reshape(shape),
    "nonzero": lambda x, shape: jnp.argwhere(x, size=shape[0]).reshape(shape),
}
for _name, _function in ({name: getattr(jnp, name) for name in _SAME_NAME.split()} | _OTHER_NAME).items():
    _rule(_name)(_function)
for _name, _function in _MOVING.items():
    _rule(_name, takes_halves=True)(_function)


def _is_integer(x: Array) -> bool:
    return bool(x.dtype.kind in "iu")


def _divisor(x: Array, y: Array) -> Array:
    """XLA multiplies by the reciprocal of a broadcast divisor, so that `x / x` is not 1. This hides it."""
    return jnp.where(x != x, x, y)


def _unsigned_zeros(x: Array) -> Array:
    """XLA would drop an addition of zero."""
    return jnp.where(x == 0, 0, x)


_rule("sign")(lambda x: _unsigned_zeros(jnp.sign(x)))
_rule("divide")(lambda x, y: x / _divisor(x, y))


@_rule("floor_divide")
def _floor_divide(x: Array, y: Array) -> Array:
    if _is_integer(x):
        return jnp.where(y == 0, 0, jnp.floor_divide(x, y))
    return jnp.where(y == 0, x / y, jnp.copysign(jnp.floor_divide(x, _divisor(x, y)), x / y))


@_rule("remainder")
def _remainder(x: Array, y: Array) -> Array:
    return (
        jnp.where(y == 0, 0, jnp.remainder(x, y)) if _is_integer(x) else jnp.copysign(jnp.remainder(x, y), y)
    )


@_rule("pow")
def _power(x: Array, y: Array) -> Array:
    if not _is_integer(x):
        return jnp.power(x, y)
    x, y = jnp.broadcast_arrays(x, y)

    def square_and_multiply(bit: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        total, base = state
        return jnp.where((y >> bit.astype(y.dtype)) & 1 == 1, total * base, total), base * base

    total = lax.fori_loop(
        jnp.int32(0), jnp.int32(8 * x.itemsize), square_and_multiply, (jnp.ones_like(x), x)
    )[0]
    return jnp.where((y >= 0) | (jnp.abs(x) == 1), total, 0)


@_rule("cast")
def _cast(x: Array, *, dtype: DType) -> Array:
    if x.dtype == dtype.numpy:
        return x
    if dtypes.find(x.dtype) in dtypes.FLOAT8:
        x = x.astype(np.float32)
    if dtype is dtypes.bool_:
        return x != 0
    if x.dtype.kind == "c" and dtype.kind != "complex":
        x = x.real
    if x.dtype.kind == "f" and dtype.kind == "int":
        x = x.astype(np.int64)  # XLA saturates, as the reference does at this width alone
    if dtype in dtypes.FLOAT8:
        greatest = float(dtype.limits.max)
        return jnp.clip(x.astype(np.float32), -greatest, greatest)
    return x.astype(dtypes.accumulator(dtype).numpy)


def _reducing(function: Callable[..., Array], extremum: bool) -> Callable[..., Array]:
    def reduce(modes: Modes, x: Array, *, axis: Ints, keepdim: bool) -> Array:
        result = function(x, axis=axis, keepdims=keepdim)
        if extremum and x.dtype.kind == "f" and not modes.accelerator:  # the host's vector code drops a NaN
            return jnp.where(jnp.isnan(x).any(axis, keepdims=keepdim), jnp.nan, result)
        return result

    return reduce


_rule("sum")(lambda x, axis, keepdim: _unsigned_zeros(jnp.sum(x, axis, keepdims=keepdim)))
for _name in ("prod", "max", "min"):
    _rule(_name, takes_modes=True)(_reducing(getattr(jnp, _name), _name in ("max", "min")))
_rule("cumsum")(lambda x, axis: jnp.cumsum(x, axis, x.dtype))
_rule("argsort")(lambda x, axis, descending: jnp.argsort(x, axis, stable=True, descending=descending))
_rule("complex_function")(lambda x, function: getattr(jnp, function)(x))
_rule("roi_align")(regions.roi_align)
_rule("roi_pool")(lambda *operands, **attrs: regions.greatest(*operands, **attrs)[0])
_rule("roi_argmax")(lambda *operands, **attrs: regions.greatest(*operands, **attrs)[1])
_rule("spread_regions")(regions.spread_regions)
_rule("rfft")(jnp.fft.rfft)


@_rule("fft")
def _fft(x: Array, *, axes: Ints, inverse: bool) -> Array:
    for start in range(0, len(axes), 3):  # XLA takes three axes at most
        some = axes[start : start + 3]
        x = jnp.fft.ifftn(x, None, some, "forward") if inverse else jnp.fft.fftn(x, None, some)
    return x


@_rule("irfft")
def _irfft(x: Array, *, axis: int, shape: Ints) -> Array:
    """A frequency that is its own opposite must be real, or what cuFFT gives is undefined."""
    frequency = lax.broadcasted_iota(np.int32, x.shape, axis)
    x = jnp.where((frequency == 0) | (2 * frequency == shape[axis]), x.real.astype(x.dtype), x)
    return jnp.fft.irfft(x, shape[axis], axis, "forward")


for _name, _function in products.RULES.items():
    _rule(_name, takes_halves=True, takes_modes=True)(_function)


def _padded(x: Array, fill: complex, sides: dict[int, tuple[int, int, int]]) -> Array:
    return lax.pad(x, np.array(fill).astype(x.dtype), [sides.get(axis, (0, 0, 0)) for axis in range(x.ndim)])


@_rule("windows", takes_halves=True)
def _windows(x: Array, *, window: tuple[Window, ...], fill: float) -> Array:
    """One axis at a time, so a window takes the sum of its sides in slices, and not their product."""
    for axis, slide in enumerate(window, x.ndim - len(window)):
        reach = (int(slide.count(x.shape[axis])) - 1) * slide.stride + 1
        x = _padded(x, fill, {axis: (slide.before, slide.after, 0)})
        starts = range(0, slide.span, slide.dilation)
        x = jnp.stack([lax.slice_in_dim(x, n, n + reach, slide.stride, axis) for n in starts], -1)
    return x


@_rule("overlap_add")
def _overlap_add(x: Array, *, window: tuple[Window, ...], shape: Ints) -> Array:
    for axis, slide in reversed(list(enumerate(window, len(shape) - len(window)))):
        spare = shape[axis] - ((x.shape[axis] - 1) * slide.stride + 1)
        starts = range(-slide.before, slide.span - slide.before, slide.dilation)
        taps = [_padded(x[..., k], 0, {axis: (n, spare - n, slide.stride - 1)}) for k, n in enumerate(starts)]
        x = functools.reduce(jnp.add, taps)
    return x


def _corner(whole: Array, starts: Sequence[Array], axes: Ints, shape: Ints, steps: Ints) -> tuple[Any, Any]:
    """The least position and the sizes of the box that a strided region spans."""
    corner, box = [np.int64(0)] * whole.ndim, list(shape)
    for axis, start, step in zip(axes, starts, steps):
        reach = (shape[axis] - 1) * abs(step)
        first = jnp.clip(start, *start_range(whole.shape[axis], shape[axis], step))  # type: ignore[arg-type]
        corner[axis], box[axis] = first - reach * (step < 0), reach + 1  # type: ignore[call-overload]
    return corner, box


def _stepping(rank: int, axes: Ints, steps: Ints) -> tuple[slice, ...]:
    return tuple(slice(None, None, dict(zip(axes, steps)).get(axis)) for axis in range(rank))


@_rule("strided_slice", takes_halves=True)
def _slice(x: Array, *starts: Array, axes: Ints, shape: Ints, steps: Ints) -> Array:
    if 0 in shape:
        return jnp.zeros(shape, x.dtype)
    return lax.dynamic_slice(x, *_corner(x, starts, axes, shape, steps))[_stepping(x.ndim, axes, steps)]


@_rule("set_value", takes_halves=True)
def _set_value(x: Array, value: Array, *starts: Array, axes: Ints, steps: Ints) -> Array:
    if value.size == 0:
        return x
    corner, box = _corner(x, starts, axes, value.shape, steps)
    if any(step != 1 for step in steps):
        value = lax.dynamic_slice(x, corner, box).at[_stepping(x.ndim, axes, steps)].set(value)
    return lax.dynamic_update_slice(x, value, corner)


@_rule("take_rows", takes_halves=True)
def _take_rows(x: Array, index: Array, *, axis: int) -> Array:
    return jnp.take(x, index, axis, mode="clip").reshape(replaced(x.shape, axis, *index.shape))


@_rule("put_rows")
def _put_rows(x: Array, index: Array, rows: Array, *, axis: int, accumulate: bool) -> Array:
    if rows.size == 0:
        return x
    size, before = x.shape[axis], (slice(None),) * axis
    index = jnp.clip(index, 0, size - 1)
    if accumulate:
        place = x.at[(*before, index)]
        return place.max(rows) if x.dtype == bool else place.add(rows)
    # XLA writes equal indices in any order, so all but the last are sent out of range.
    order = jnp.arange(index.size)
    last = jnp.zeros(size, order.dtype).at[index].max(order)[index] == order
    return x.at[(*before, jnp.where(last, index, size))].set(rows, mode="drop")


TABLE = {op.name: [dtype.name for dtype in dtypes.ALL] for op in RULES}
for _op in *(op for op in RULES if op.dtypes == dtypes.STORED), OPS["where"], OPS["constant"]:
    TABLE[_op.name] += [dtype.name for dtype in dtypes.FLOAT8]
TABLE["pow"] = [dtype.name for dtype in dtypes.REALS]  # its complex power gives NaN for some infinities
