"""Operators that rearrange elements without arithmetic."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from oarlock.graph import Array, Composite, DType, Gradients, Shape, Size, TensorType, Value, sizes
from oarlock.graph.dtypes import STORED, int64
from oarlock.ops.creation import constant
from oarlock.ops.define import common_dtype, composite, primitive, replaced, require, require_axes


@primitive(lambda x, *, shape: x.reshape(shape), STORED)
def reshape(x: TensorType, *, shape: Shape) -> TensorType:
    """The same elements, in row-major order, in another shape."""
    fits = sizes.maybe_equal(x.size, sizes.product(shape)) and not any(sizes.surely_less(n, 0) for n in shape)
    require(fits, f"the elements do not fit shape {list(shape)}")
    return TensorType(x.dtype, shape)


@primitive(lambda x, *, perm: x.transpose(perm), STORED)
def transpose(x: TensorType, *, perm: tuple[int, ...]) -> TensorType:
    """Axis `n` of the result is axis `perm[n]` of `x`."""
    require(sorted(perm) == list(range(x.ndim)), f"{list(perm)} is not an order of the axes")
    return TensorType(x.dtype, tuple(x.shape[axis] for axis in perm))


@primitive(lambda x, *, shape: np.broadcast_to(x, shape), STORED)
def expand(x: TensorType, *, shape: Shape) -> TensorType:
    """`x`, broadcast to `shape`."""
    pairs = zip(x.shape[::-1], shape[::-1])
    fits = x.ndim <= len(shape) and all(sizes.maybe_equal(a, 1) or sizes.maybe_equal(a, b) for a, b in pairs)
    require(fits and not any(sizes.surely_less(n, 0) for n in shape), f"cannot expand to shape {list(shape)}")
    return TensorType(x.dtype, shape)


reshape.grad = lambda g, out, x, shape: reshape(g, shape=x.shape)
transpose.grad = lambda g, out, x, perm: transpose(g, perm=inverse(perm))
expand.grad = lambda g, out, x, shape: g  # every gradient is summed down to its operand's shape


def _squeeze(x: Value, *, axis: tuple[int, ...]) -> Value:
    kept = (size for n, size in enumerate(x.shape) if n not in axis or not sizes.surely_equal(size, 1))
    return reshape(x, shape=tuple(kept))


# Its rank is known only with the sizes, so it may give a graph's output, but never another call's operand.
squeeze = Composite("squeeze", _squeeze, STORED)


def inverse(perm: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(perm)), key=perm.__getitem__))


def filled(value: float, dtype: DType, shape: Shape) -> Value:
    return expand(constant(value=value, dtype=dtype), shape=shape)


def move_axis(x: Value, source: int, destination: int) -> Value:
    perm = [axis for axis in range(x.ndim) if axis != source]
    perm.insert(destination, source)
    return x if source == destination else transpose(x, perm=tuple(perm))


def along(vector: Value, axis: int, rank: int) -> Value:
    """A vector shaped to broadcast along `axis` of a tensor of that rank."""
    return reshape(vector, shape=(*vector.shape, *[1] * (rank - axis - 1)))


def start_range(size: Size, count: Size, step: int) -> tuple[Size, Size]:
    """The least and greatest start at which `count` steps stay inside an axis."""
    reach = (count - 1) * abs(step)
    return (0, size - 1 - reach) if step > 0 else (reach, size - 1)


def region_of(
    x: Array, starts: Sequence[Array], axes: Sequence[int], shape: Shape, steps: Sequence[int]
) -> Any:
    region = [slice(None)] * x.ndim
    for axis, given, step in zip(axes, starts, steps):
        count = int(shape[axis])
        least, greatest = start_range(x.shape[axis], count, step)
        start = max(min(int(given), int(greatest)), int(least))
        stop = start + count * step
        region[axis] = slice(start, stop if stop >= 0 else None, step) if count else slice(0)
    return (*region, ...)


def _check_region(
    x: TensorType, starts: Sequence[TensorType], axes: Sequence[int], shape: Shape, steps: Sequence[int]
) -> None:
    require_axes(axes, x.ndim)
    require(len(starts) == len(axes) == len(steps) and all(steps), "each axis needs a start and a step")
    require(all(start is TensorType(int64, ()) for start in starts), "a start is one int64")
    require(len(shape) == x.ndim, f"shape {list(shape)} has another rank")
    step_of = dict(zip(axes, steps))
    for axis, (size, count) in enumerate(zip(x.shape, shape)):
        if axis in step_of:
            fits = not sizes.surely_less(size - 1, (count - 1) * abs(step_of[axis]))
        else:
            fits = sizes.maybe_equal(size, count)
        require(fits, f"a region of shape {list(shape)} does not fit")


@primitive(lambda x, *starts, axes, shape, steps: x[region_of(x, starts, axes, shape, steps)].copy(), STORED)
def strided_slice(
    x: TensorType, *starts: TensorType, axes: tuple[int, ...], shape: Shape, steps: tuple[int, ...]
) -> TensorType:
    """A region of `x`. Starts are operands, so a moving slice is one plan; they are clamped to fit."""
    _check_region(x, starts, axes, shape, steps)
    return TensorType(x.dtype, shape)


def _set_value(
    x: Array, value: Array, *starts: Array, axes: tuple[int, ...], steps: tuple[int, ...]
) -> Array:
    x[region_of(x, starts, axes, value.shape, steps)] = value
    return x


@primitive(_set_value, STORED, overwrites=True)
def set_value(
    x: TensorType, value: TensorType, *starts: TensorType, axes: tuple[int, ...], steps: tuple[int, ...]
) -> TensorType:
    """`x` with the region that `strided_slice` would read replaced by `value`."""
    _check_region(x, starts, axes, value.shape, steps)
    return TensorType(common_dtype(x, value), x.shape)


@strided_slice.gradient
def _slice_grad(g: Value, out: Value, x: Value, *starts: Value, shape: Shape, **region: Hashable) -> Value:
    return set_value(filled(0, x.dtype, x.shape), g, *starts, **region)


@set_value.gradient
def _set_value_grad(
    g: Value, out: Value, x: Value, value: Value, *starts: Value, **region: Hashable
) -> Gradients:
    outside = set_value(g, filled(0, g.dtype, value.shape), *starts, **region)
    return outside, strided_slice(g, *starts, shape=value.shape, **region)


def narrow(x: Value, axis: int, start: Size, count: Size, step: int = 1) -> Value:
    first = constant(value=start, dtype=int64)
    return strided_slice(x, first, axes=(axis,), shape=replaced(x.shape, axis, count), steps=(step,))


@primitive(lambda *xs, axis: np.concatenate(xs, axis), STORED)
def concat(*xs: TensorType, axis: int) -> TensorType:
    """The operands, one after another along `axis`."""
    require_axes([axis], xs[0].ndim)
    rest = replaced(xs[0].shape, axis)
    fit = all(x.ndim == xs[0].ndim and sizes.shapes_agree(replaced(x.shape, axis), rest) for x in xs)
    require(fit, f"shapes differ outside axis {axis}")
    return TensorType(common_dtype(*xs), replaced(xs[0].shape, axis, sum(x.shape[axis] for x in xs)))


@concat.gradient
def _concat_grad(g: Value, out: Value, *xs: Value, axis: int) -> tuple[Value, ...]:
    pieces = []
    start: Size = 0
    for x in xs:
        pieces.append(narrow(g, axis, start, x.shape[axis]))
        start += x.shape[axis]
    return tuple(pieces)


@composite(STORED)
def flip(x: Value, *, axis: tuple[int, ...]) -> Value:
    """`x`, reversed along each axis in `axis`."""
    require_axes(axis, x.ndim)
    for flipped in axis:
        x = narrow(x, flipped, x.shape[flipped] - 1, x.shape[flipped], -1)
    return x


@composite(STORED)
def repeat_slices(x: Value, *, axis: int, repeats: Shape) -> Value:
    """Each slice along the axis, so many times in a row. `repeats` holds that one count."""
    require_axes((axis,), x.ndim)
    size, (count,) = x.shape[axis], repeats
    spaced = reshape(x, shape=replaced(x.shape, axis, size, 1))
    spread = expand(spaced, shape=replaced(x.shape, axis, size, count))
    return reshape(spread, shape=replaced(x.shape, axis, size * count))


@composite()
def pad(x: Value, value: Value, *, paddings: tuple[tuple[int, int], ...]) -> Value:
    """Surrounds `x` with `value`: (before, after) for each axis."""
    require(len(paddings) == x.ndim, f"{len(paddings)} pairs of paddings do not match the rank")
    require(all(min(pair) >= 0 for pair in paddings), f"paddings {list(paddings)} are negative")
    shape = tuple(before + size + after for size, (before, after) in zip(x.shape, paddings))
    starts = [constant(value=before, dtype=int64) for before, _ in paddings]
    return set_value(expand(value, shape=shape), x, *starts, axes=tuple(range(x.ndim)), steps=(1,) * x.ndim)
