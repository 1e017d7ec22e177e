"""Boxes, windows and strided patterns of a tensor: reading them, and replacing them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock.graph import sizes
from oarlock.paddle._core.arguments import Name, ShapeLike, axis_of, integer, integers
from oarlock.paddle._core.publish import api
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor._reinterpreting import overlaid, reinterpreted
from oarlock.paddle.tensor._subscripts import narrowed, relabelled
from oarlock.paddle.tensor.creation import clone, new_shape
from oarlock.paddle.tensor.manipulation import flip, is_number, moveaxis, strided_slice, transpose
from oarlock.runtime.tensor import views
from oarlock.runtime.tensor.overlays import Pattern, Windows


@api(method=False)
def crop(x: Tensor, shape: ShapeLike | None = None, offsets: Any = None, name: Name = None) -> Tensor:
    """A copy of the box of that shape whose corner is at `offsets`. -1 reaches to the end."""
    lengths = (-1,) * x.ndim if shape is None else integers("crop", "shape", shape)
    starts = (0,) * x.ndim if offsets is None else integers("crop", "offsets", offsets)
    problem = f"crop: shape {list(lengths)} at offsets {list(starts)} does not fit {x._type}"
    if not len(lengths) == len(starts) == x.ndim:
        raise ValueError(problem)
    for axis, (size, start, given) in enumerate(zip(x._shape, starts, lengths)):
        length = size - start if is_number(given, -1) else given
        if not sizes.all_at_least([start, length, size - start - length], 0):
            raise ValueError(problem)
        x = narrowed(x, axis, start, length)
    return clone(x)


@api()
def rot90(x: Tensor, k: int = 1, axes: Sequence[int] = (0, 1), name: Name = None) -> Tensor:
    """A copy, turned by `k` right angles from the first of the axes towards the second.

    Whole turns give `x` itself.
    """
    plane = [axis_of("rot90", x, axis) for axis in axes]
    if not len(plane) == len(set(plane)) == 2:
        raise ValueError(f"rot90: needs two different axes, not {list(axes)}")
    a, b = plane
    return flip(transpose(x, a, b) if k % 2 else x, [[a], [a, b], [b]][k % 4 - 1]) if k % 4 else x


@api()
def unfold(x: Tensor, axis: int, size: int, step: int, name: Name = None) -> Tensor:
    """A view of the windows of `size` at every `step` along `axis`. Each lies in a new last axis."""
    axis, size, step = (
        axis_of("unfold", x, axis),
        integer("unfold", "size", size),
        integer("unfold", "step", step),
    )
    if step < 1 or size < 0 or not sizes.maybe_at_most(size, x._shape[axis]):
        raise ValueError(f"unfold: windows of {size} at steps of {step} do not fit axis {axis} of {x._type}")
    shape = (*x._shape[:axis], (x._shape[axis] - size) // step + 1, *x._shape[axis + 1 :], size)
    return overlaid(x, Windows(axis, shape, step))


@api()
def as_strided(x: Tensor, shape: ShapeLike, stride: ShapeLike, offset: int = 0, name: Name = None) -> Tensor:
    """A view of a pattern in the memory that `x` shares. Strides count elements, and `offset` bytes."""
    counts, strides = new_shape("as_strided", shape), integers("as_strided", "stride", stride)
    if len(counts) != len(strides):
        raise ValueError(f"as_strided: shape {list(counts)} and stride {list(strides)} differ in length")
    first, spare = divmod(offset, x.dtype.itemsize)
    if spare:
        raise ValueError(f"as_strided: offset {offset} is not a multiple of {x.dtype.itemsize} bytes")
    base: Any = views.base_of(x)
    memory = reinterpreted("as_strided", relabelled(base, (base._type.size,)), x.dtype)
    if views.is_contiguous(x) and sizes.surely_equal(memory._type.size, x._type.size):
        memory = relabelled(x, (x._type.size,))  # it may need a gradient where its base does not
    reaches = [(count - 1) * step for count, step in zip(counts, strides)]
    least, greatest = (first + sum(pick(reach, 0) for reach in reaches) for pick in (min, max))
    if 0 not in counts and (least < 0 or not sizes.maybe_at_most(greatest, memory._type.size - 1)):
        raise ValueError(f"as_strided: elements {least} to {greatest} are not all in {memory._type}")
    return overlaid(memory, Pattern(first, counts, strides))


@api()
def slice_scatter(
    x: Tensor, value: Tensor, axes: Any, starts: Any, ends: Any, strides: Any, name: Name = None
) -> Tensor:
    """`x` with `value` where `strided_slice` would read."""
    result = clone(x)
    strided_slice(result, axes, starts, ends, strides)[...] = value
    return result


@api()
def select_scatter(x: Tensor, values: Tensor, axis: int, index: int, name: Name = None) -> Tensor:
    """`x` with `values` as one of its slices along `axis`."""
    result = clone(x)
    moveaxis(result, axis_of("select_scatter", x, axis), 0)[index] = values
    return result
