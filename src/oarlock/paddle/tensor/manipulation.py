"""Changing shapes and dtypes. Functions that say "view" share their input's memory."""

from __future__ import annotations

import builtins
import functools
import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oarlock.graph import Dim, TensorType, sizes
from oarlock.ops import elementwise, indexing, movement
from oarlock.ops.define import broadcast
from oarlock.paddle._core.arguments import (
    Axes,
    Ints,
    Name,
    ShapeLike,
    axes_of,
    axis_of,
    integer,
    integers,
    tensors_of,
)
from oarlock.paddle._core.call import call, reshaped
from oarlock.paddle._core.checks import in_range
from oarlock.paddle._core.dtypes import DTypeLike, as_dtype
from oarlock.paddle._core.publish import api
from oarlock.paddle._tensor import Tensor, tensor_from_array
from oarlock.paddle.tensor._reinterpreting import reinterpreted
from oarlock.paddle.tensor._subscripts import narrowed, relabelled
from oarlock.paddle.tensor.creation import clone, ones_like, positions, zeros
from oarlock.runtime.tensor import data_sizes, state, views
from oarlock.runtime.tensor.dispatch import value_of
from oarlock.runtime.tensor.tracing import Traced, traced


@api(retypes=True)
def cast(x: Tensor, dtype: DTypeLike) -> Tensor:
    """A copy in another dtype. Floats are truncated to integers."""
    return call(elementwise.cast, x, dtype=as_dtype(dtype))


def _rearranged(x: Tensor, shape: Ints) -> Tensor:
    """A view if strides can describe it, and otherwise a copy. As in Paddle, a scalar gets axes in a copy."""
    viewed = (x._cell.value.type.shape or not shape) and views.can_reshape(x, shape)
    return relabelled(x, shape) if viewed else call(movement.reshape, x, shape=shape)


def is_number(size: Any, number: int) -> bool:
    """An unknown size equals -1, but is not that number."""
    return isinstance(size, int) and size == number


def _uncancelled(shape: Ints, others: Sequence[Any]) -> tuple[Any, Any]:
    """Both products, without the unknown sizes that they share: those may be 0."""
    total, rest = sizes.product(shape), sizes.product(others)
    if not sizes.is_unknown(rest):
        return total, rest
    above, below = Counter(shape), Counter(others)
    shared = Counter({size: count for size, count in (above & below).items() if sizes.is_unknown(size)})
    return sizes.product((above - shared).elements()), sizes.product((below - shared).elements())


def remembered(function: Callable[[TensorType, Ints], Ints]) -> Callable[[TensorType, Ints], Ints]:
    """A trace has the function run each time, since comparing its sizes leaves guards and assumptions."""
    cached = functools.lru_cache(maxsize=1024)(function)
    return lambda type, given: (function if state.thread.dispatch.trace else cached)(type, given)


def _resolved_at_run_time(type: TensorType, given: Ints) -> list[Any]:
    """A size that is a tensor's value may turn out to be a -1 or a 0, which stand for other sizes."""
    copied = [*(size * sizes.minimum(type.size, 1) for size in type.shape), *[0] * len(given)]
    signed = [*map(sizes.is_signed_symbol, given)]
    wanted = [
        sizes.enclosed(n + sizes.indicator(n, 0) * own) if flag else n
        for n, own, flag in zip(given, copied, signed)
    ]
    if any(is_number(n, -1) for n in given):
        return wanted
    free = [sizes.indicator(n, -1) if flag else 0 for n, flag in zip(given, signed)]
    factors = (own if is_number(n, 0) else n + 2 * flag for n, own, flag in zip(wanted, copied, free))
    rest = type.size // sizes.enclosed(sizes.maximum(sizes.product(map(sizes.enclosed, factors)), 1))
    wanted = [
        sizes.enclosed(n + flag * (rest + 1), True) if own else n
        for n, flag, own in zip(wanted, free, signed)
    ]
    fixed = [n for n in given if isinstance(n, int) and n > 0]
    if len(fixed) == len(given) - 1 and not sizes.is_unknown(type.size):  # so only one size can fit
        only = type.size // sizes.product(fixed)
        return [only if sizes.is_unknown(n) and sizes.maybe_equal(n, only) else n for n in wanted]
    return wanted


@remembered
def _resolved(type: TensorType, given: Ints) -> Ints:
    """The shape for `reshape`, without its -1 and 0s."""
    wanted = [*given] if not any(map(sizes.is_signed_symbol, given)) else _resolved_at_run_time(type, given)
    free = []
    for axis, size in enumerate(given):
        if size.__class__ is int and size < 1:
            if size == -1:
                free.append(axis)
            elif size == 0 and axis < type.ndim and not is_number(type.size, 0):
                wanted[axis] = type.shape[axis]
    if free:
        others = [size for axis, size in enumerate(wanted) if axis != free[0]]
        total, rest = _uncancelled(type.shape, others)
        if is_number(rest, 0):  # as in Paddle, equally many zeros cancel
            held, kept = ([n for n in some if not is_number(n, 0)] for some in (type.shape, others))
            if type.ndim - len(held) == len(others) - len(kept):
                total, rest = sizes.product(held), sizes.product(kept)
        if len(free) > 1 or is_number(rest, 0) or sizes.surely_unequal(total % rest, 0):
            raise ValueError(f"reshape: the elements do not fit shape {list(given)}: x is {type}")
        wanted[free[0]] = total // rest
    return tuple(wanted)


@api(retypes=True, variadic=True)
def reshape(x: Tensor, shape: ShapeLike, name: Name = None) -> Tensor:
    """The same elements, in row-major order, in another shape. It is a view where possible.

    One size may be -1, and is worked out from the others. A size of 0 copies that of `x` on the same axis,
    unless `x` is empty.

    >>> paddle.ones([2, 3, 4]).reshape([0, -1]).shape
    paddle.Size([2, 12])
    """
    return _rearranged(x, _resolved(x._cell.value.type, integers("reshape", "shape", shape)))


@api(variadic=True)
def view(x: Tensor, shape_or_dtype: ShapeLike, name: Name = None) -> Tensor:
    """`reshape`, under PyTorch's name. Given another dtype, it views the bytes, and the last axis adapts."""
    if isinstance(shape_or_dtype, list | tuple | int | Dim | np.integer | Tensor):
        return reshape(x, shape_or_dtype)
    return reinterpreted("view", x, as_dtype(shape_or_dtype))


@api()
def view_as(x: Tensor, other: Tensor, name: Name = None) -> Tensor:
    """`x` in the shape of `other`."""
    return _rearranged(x, other._shape)


@api("ravel", retypes=True)
def flatten(x: Tensor, start_axis: int = 0, stop_axis: int = -1, name: Name = None) -> Tensor:
    """Merges the axes from `start_axis` through `stop_axis`, as a view where possible."""
    shape: Any = x._shape
    first, last = axis_of("flatten", x, start_axis, not shape), axis_of("flatten", x, stop_axis, not shape)
    if first > last:
        raise ValueError(f"flatten: start_axis {start_axis} comes after stop_axis {stop_axis}")
    return _rearranged(x, (*shape[:first], sizes.product(shape[first : last + 1]), *shape[last + 1 :]))


@api()
def unflatten(x: Tensor, axis: int, shape: ShapeLike, name: Name = None) -> Tensor:
    """Splits one axis into several."""
    axis = axis_of("unflatten", x, axis)
    return reshape(x, (*x._shape[:axis], *integers("unflatten", "shape", shape), *x._shape[axis + 1 :]))


@api(retypes=True)
def squeeze(x: Tensor, axis: Axes = None, name: Name = None) -> Tensor:
    """A view without those of the given axes that have length 1. By default, all such axes go.

    A given axis of another length stays, and is no error.
    """
    axes, trace = axes_of("squeeze", x, axis), state.current_trace()
    if trace is None or not any(sizes.is_unknown(x._shape[n]) for n in axes):
        return relabelled(x, tuple(n for i, n in enumerate(x._shape) if i not in axes or n != 1))
    (exact,) = trace.record(movement.squeeze, [trace.local(x)], {"axis": axes})
    # Later calls need a rank. As in Paddle, an axis that was named goes, and any other stays.
    if axis is None or not integers("squeeze", "axis", axis):
        problem = "squeeze: an unknown size is 1, but later calls kept its axis; name the axes to squeeze"
        shape = [n for n in x._shape if sizes.maybe_unequal(n, 1, problem)]
    else:
        problem = "squeeze: an unknown size is not 1, but later calls dropped its axis"
        shape = [n for i, n in enumerate(x._shape) if i not in axes or not sizes.maybe_equal(n, 1, problem)]
    result = relabelled(x, tuple(shape))
    trace.as_outputs[traced(result)] = exact
    return result


@api(retypes=True)
def unsqueeze(x: Tensor, axis: Axes, name: Name = None) -> Tensor:
    """A view with axes of length 1 put in. Each position counts the axes that were put in before it.

    >>> paddle.ones([3, 4]).unsqueeze([0, -1]).shape
    paddle.Size([1, 3, 4, 1])
    """
    shape = list(x._cell.value.type.shape)
    for extra, one in enumerate(integers("unsqueeze", "axis", axis), 1):
        shape.insert(axis_of("unsqueeze", x, one, extra), 1)
    return relabelled(x, tuple(shape))


def _permuted(x: Tensor, perm: Sequence[int]) -> Tensor:
    return views.view(x, views.Step(movement.transpose, (), {"perm": tuple(perm)}))  # type: ignore[return-value]


@remembered
def _completed(type: TensorType, perm: Ints) -> Ints:
    return (*(n + type.ndim if n < 0 else n for n in perm), *range(len(perm), type.ndim))


@api("swapaxes", "swapdims", retypes=True)
def transpose(x: Tensor, perm: Any = None, name: Any = None, *, dim0: Any = None, dim1: Any = None) -> Tensor:
    """A view whose axis `i` is axis `perm[i]` of `x`. Given two integers, it swaps those axes.

    A `perm` that is shorter than the rank leaves the last axes in place.

    >>> paddle.ones([2, 3, 4]).transpose([2, 0, 1]).shape
    paddle.Size([4, 2, 3])
    """
    if dim1 is not None or isinstance(name, (int, np.integer)):
        a, b = (
            axis_of("transpose", x, n)
            for n in (perm if dim0 is None else dim0, name if dim1 is None else dim1)
        )
        return _permuted(x, [{a: b, b: a}.get(axis, axis) for axis in range(x.ndim)])
    return _permuted(x, _completed(x._cell.value.type, integers("transpose", "perm", perm)))


@api(variadic=True)
def permute(input: Tensor, dims: ShapeLike) -> Tensor:
    """A view with the axes in that order."""
    return transpose(input, dims)


@api(retypes=True)
def t(input: Tensor, name: Name = None) -> Tensor:
    """The transpose of a matrix, as a view. A vector stays as it is."""
    if input.ndim > 2:
        raise ValueError(f"t: needs at most two axes, but got {input._type}; use transpose")
    return _permuted(input, range(input.ndim)[::-1])


@api()
def moveaxis(x: Tensor, source: Axes, destination: Axes, name: Name = None) -> Tensor:
    """A view with some axes moved, and the others in their old order."""
    moved, places = (
        [axis_of("moveaxis", x, n) for n in integers("moveaxis", "axis", axes)]
        for axes in (source, destination)
    )
    if not len(set(moved)) == len(moved) == len(places) == len(set(places)):
        raise ValueError(f"moveaxis: {source} and {destination} are not equally many distinct axes")
    perm = [axis for axis in range(x.ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved)):
        perm.insert(place, axis)
    return _permuted(x, perm)


@api()
def diagonal(x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, name: Name = None) -> Tensor:
    """A view of one diagonal of the matrices in two axes. It becomes the last axis."""
    matrices = moveaxis(x, [axis1, axis2], [-2, -1])
    *batch, rows, columns = matrices._shape
    count: Any = sizes.maximum(sizes.minimum(rows + min(offset, 0), columns - max(offset, 0)), 0)
    flat = relabelled(matrices, (*batch, rows * columns))
    return narrowed(flat, len(batch), offset if offset > 0 else -offset * columns, count, columns + 1)


@remembered
def _filled_in(type: TensorType, wanted: Ints) -> Ints:
    own = (-1,) * (len(wanted) - type.ndim) + type.shape
    pairs = (
        (old, n + sizes.indicator(n, -1) * (old + 1) if sizes.is_signed_symbol(n) else n)
        for old, n in zip(own, wanted)
    )
    return tuple(old if is_number(n, -1) else n for old, n in pairs)


@api("broadcast_to", variadic=True)
def expand(x: Tensor, shape: ShapeLike, name: Name = None) -> Tensor:
    """A copy, repeated along axes of length 1 to fill `shape`. -1 keeps a size, and new axes go in front.

    >>> paddle.ones([3, 1]).expand([2, -1, 4]).shape
    paddle.Size([2, 3, 4])
    """
    return call(movement.expand, x, shape=_filled_in(x._cell.value.type, integers("expand", "shape", shape)))


@api()
def expand_as(x: Tensor, y: Tensor, name: Name = None) -> Tensor:
    """`x` expanded to the shape of `y`."""
    return call(movement.expand, x, shape=y._shape)


def _broadcast_size(a: Any, b: Any) -> Any:
    for unknown, other in (a, b), (b, a):
        if is_number(unknown, -1):
            return unknown if is_number(other, 1) else other
    return broadcast((a,), (b,))[0]


@api()
def broadcast_shape(x_shape: Sequence[int], y_shape: Sequence[int]) -> list[Any]:
    """The shape that two shapes broadcast to. A size of -1 is unknown, and gives way to any but 1."""
    try:
        pairs = itertools.zip_longest(reversed(x_shape), reversed(y_shape), fillvalue=1)
        return [_broadcast_size(a, b) for a, b in pairs][::-1]
    except ValueError:
        raise ValueError(f"broadcast_shape: {list(x_shape)} and {list(y_shape)} do not broadcast") from None


@api()
def broadcast_shapes(*shapes: Sequence[int]) -> list[Any]:
    """The shape that any number of shapes broadcast to."""
    return functools.reduce(broadcast_shape, shapes, [])


@api()
def broadcast_tensors(input: Sequence[Tensor], name: Name = None) -> list[Tensor]:
    """The tensors, expanded to their common shape."""
    shape = broadcast_shapes(*(x._shape for x in tensors_of("broadcast_tensors", input)))
    return [expand(x, shape) for x in input]


@api("repeat", variadic=True)
def tile(x: Tensor, repeat_times: ShapeLike, name: Name = None) -> Tensor:
    """Repeats the whole of `x` so many times along each of the last axes. Extra counts add axes in front.

    >>> paddle.to_tensor([1, 2]).tile([2, 2]).tolist()
    [[1, 2, 1, 2], [1, 2, 1, 2]]
    """
    counts = integers("tile", "repeat_times", repeat_times)
    rank = max(x.ndim, len(counts))
    pairs = list(zip((1,) * (rank - len(counts)) + counts, (1,) * (rank - x.ndim) + x._shape))
    spaced = reshaped(x, *itertools.chain(*((1, size) for _, size in pairs)))
    repeated = call(movement.expand, spaced, shape=tuple(itertools.chain(*pairs)))
    return reshaped(repeated, *(count * size for count, size in pairs))


def _sources(repeats: Tensor, size: Any, output_size: int | None) -> Any:
    """For counts that only the graph will know: the slice that each place of the result repeats."""
    counts = in_range("repeat_interleave", "repeats", expand(flatten(repeats), [size]), 0, 2**62)
    total, ends = data_sizes.count_of(counts.sum()), counts.cumsum(0)
    if output_size not in (None, -1):
        sizes.maybe_equal(total, output_size, "repeat_interleave: the repeats do not come to output_size")
    return zeros([total + 1], counts.dtype).index_add(ends, 0, ones_like(ends)).cumsum(0)[:total]


@api()
def repeat_interleave(
    x: Tensor, repeats: Any, axis: int | None = None, name: Name = None, *, output_size: int | None = None
) -> Tensor:
    """Repeats each slice along `axis`, or each element of the flattened tensor.

    `repeats` is one count, or one for each slice.

    >>> paddle.to_tensor([1, 2]).repeat_interleave(2).tolist()
    [1, 1, 2, 2]
    """
    x, axis = (flatten(x), 0) if axis is None else (x, axis_of("repeat_interleave", x, axis))
    if (
        isinstance(repeats, Tensor)
        and isinstance(value_of(repeats), Traced)
        and not is_number(repeats.size, 1)
    ):
        return call(indexing.gather, x, _sources(repeats, x._shape[axis], output_size), axis=axis)
    counts = integers("repeat_interleave", "repeats", repeats)
    size = x._shape[axis]
    if len(counts) not in (1, size) or any(map(sizes.surely_less, counts, itertools.repeat(0))):
        raise ValueError(f"repeat_interleave: repeats {list(counts)} do not fit axis {axis} of {x._type}")
    total = size * counts[0] if len(counts) == 1 else sum(counts)
    if output_size not in (None, -1, total):
        raise ValueError(f"repeat_interleave: output_size is {output_size}, but the repeats come to {total}")
    if len(counts) == 1:
        return call(movement.repeat_slices, x, axis=axis, repeats=counts)
    TensorType(x._type.dtype, (total,))  # refuses a total that would overflow in NumPy
    return call(indexing.gather, x, tensor_from_array(np.repeat(np.arange(size), counts)), axis=axis)


@api()
def strided_slice(x: Tensor, axes: Any, starts: Any, ends: Any, strides: Any, name: Name = None) -> Tensor:
    """A view of `start:end:stride` along each of the axes."""
    given = [integers("strided_slice", "each list", items) for items in (axes, starts, ends, strides)]
    if len({len(items) for items in given}) > 1:
        raise ValueError(f"slice: axes, starts, ends and strides differ in length: {given}")
    cuts = {axis_of("slice", x, axis): builtins.slice(*bounds) for axis, *bounds in zip(*given)}
    if len(cuts) < len(given[0]):
        raise ValueError(f"slice: axes {list(given[0])} name an axis twice")
    return x[tuple(cuts.get(axis, builtins.slice(None)) for axis in range(x.ndim))]


@api()
def slice(input: Tensor, axes: Any, starts: Any, ends: Any) -> Tensor:
    """A view of `starts[i]:ends[i]` along each `axes[i]`, with the bounds read as in Python."""
    return strided_slice(input, axes, starts, ends, [1] * len(axes))


@api()
def narrow(input: Tensor, dim: int, start: Any, length: Any) -> Tensor:
    """A view of `length` slices from `start`."""
    axis, first = axis_of("narrow", input, dim), integer("narrow", "start", start)
    length = integer("narrow", "length", length)
    first += input._shape[axis] * sizes.negative(first)
    if not sizes.all_at_least([first, length, input._shape[axis] - first - length], 0):
        raise ValueError(f"narrow: {length} slices from {start} do not fit axis {dim} of {input._type}")
    return narrowed(input, axis, first, length)


@api("reverse")
def flip(x: Tensor, axis: Axes, name: Name = None) -> Tensor:
    """A copy in reverse order along the axes."""
    return call(movement.flip, x, axis=axes_of("flip", x, axis) if integers("flip", "axis", axis) else ())


@api()
def roll(x: Tensor, shifts: Any, axis: Axes = None, name: Name = None) -> Tensor:
    """Shifts along the axes, or along the flattened tensor. What falls off one end comes in at the other.

    >>> paddle.arange(4).roll(1).tolist()
    [3, 0, 1, 2]
    """
    if axis is None:
        return reshaped(roll(flatten(x), shifts, 0), *x._shape)
    amounts, axes = integers("roll", "shifts", shifts), integers("roll", "axis", axis)
    if len(amounts) != len(axes):
        raise ValueError(f"roll: shifts {list(amounts)} do not match axes {list(axes)}")
    for amount, given in zip(amounts, axes):
        size = x._shape[one := axis_of("roll", x, given)]
        x = call(indexing.take_rows, x, (positions(size) - amount) % sizes.at_least(size, 1), axis=one)
    return clone(x)
