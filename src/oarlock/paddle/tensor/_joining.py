"""NumPy's ways to join, split and pair up tensors."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from oarlock.graph import sizes
from oarlock.paddle._core.arguments import Name, axis_of, integer, integers, shape_of, tensors_of
from oarlock.paddle._core.publish import api, method
from oarlock.paddle._tensor import Tensor, tensor_from_array
from oarlock.paddle.tensor._pieces import concat, pieces, stack
from oarlock.paddle.tensor.creation import clone, meshgrid, to_tensor
from oarlock.paddle.tensor.manipulation import flatten, strided_slice, unsqueeze


def _raised(x: Any, rank: int) -> Tensor:
    """`x` with at least so many axes. A second goes in front, and a third behind."""
    tensor = x if isinstance(x, Tensor) else to_tensor(x)
    tensor = tensor if tensor.ndim else clone(tensor)  # Paddle makes no view of a scalar here
    return unsqueeze(tensor, (0, 0, 2)[tensor.ndim : rank]) if tensor.ndim < rank else tensor


def _at_least(inputs: Sequence[Any], rank: int) -> Any:
    listed = len(inputs) == 1 and isinstance(inputs[0], list | tuple)
    listed = listed and any(isinstance(x, Tensor) for x in inputs[0])  # a list of numbers is one input
    found = [_raised(x, rank) for x in (inputs[0] if listed else inputs)]
    return found[0] if len(found) == 1 else found


@api()
def atleast_1d(*inputs: Any, name: Name = None) -> Any:
    """Each input with at least one axis. Several inputs give a list."""
    return _at_least(inputs, 1)


@api()
def atleast_2d(*inputs: Any, name: Name = None) -> Any:
    """Each input with at least two axes: a vector becomes a row."""
    return _at_least(inputs, 2)


@api()
def atleast_3d(*inputs: Any, name: Name = None) -> Any:
    """Each input with at least three axes: `atleast_2d`, and then a last axis."""
    return _at_least(inputs, 3)


@api(method=False)
def hstack(x: Sequence[Tensor], name: Name = None) -> Tensor:
    """Joins along the second axis, or vectors end to end."""
    parts = [_raised(part, 1) for part in tensors_of("hstack", x)]
    return concat(parts, int(parts[0].ndim > 1))


@api("row_stack", method=False)
def vstack(x: Sequence[Tensor], name: Name = None) -> Tensor:
    """Joins along the first axis. A vector counts as a row."""
    return concat([_raised(part, 2) for part in tensors_of("vstack", x)])


@api(method=False)
def dstack(x: Sequence[Tensor], name: Name = None) -> Tensor:
    """Joins along the third axis, after `atleast_3d`."""
    return concat([_raised(part, 3) for part in tensors_of("dstack", x)], 2)


@api(method=False)
def column_stack(x: Sequence[Tensor], name: Name = None) -> Tensor:
    """Joins along the second axis. A vector counts as a column."""
    return concat(
        [_raised(part, 2).T if part.ndim < 2 else part for part in tensors_of("column_stack", x)], 1
    )


def _cut(name: str, x: Tensor, num_or_indices: Any, axis: int) -> list[Tensor]:
    axis = axis_of(name, x, axis)
    size, cuts = x._shape[axis], integers(name, "num_or_indices", num_or_indices)
    if counted := not isinstance(num_or_indices, list | tuple) and np.ndim(num_or_indices) == 0:
        if (count := cuts[0]) < 1:
            raise ValueError(f"{name}: needs at least one piece, not {count}")
        cuts = tuple(size // count * n + sizes.minimum(n, size % count) for n in range(1, count))
    spans = itertools.pairwise([0, *cuts, size])
    found = [strided_slice(x, [axis], [start], [end], [1]) for start, end in spans]
    return [clone(piece) for piece in found] if counted else found


@api()
def tensor_split(x: Tensor, num_or_indices: Any, axis: int = 0, name: Name = None) -> list[Tensor]:
    """Copies of that many pieces, the longer ones first, or views of those between the listed positions."""
    return _cut("tensor_split", x, num_or_indices, axis)


@api()
def hsplit(x: Tensor, num_or_indices: Any, name: Name = None) -> list[Tensor]:
    """`tensor_split` along the second axis, or of a vector."""
    return _cut("hsplit", x, num_or_indices, int(x.ndim > 1))


@api()
def vsplit(x: Tensor, num_or_indices: Any, name: Name = None) -> list[Tensor]:
    """`tensor_split` along the first of two or more axes."""
    if x.ndim < 2:
        raise ValueError(f"vsplit: needs at least two axes, but x is {x._type}")
    return _cut("vsplit", x, num_or_indices, 0)


@api()
def dsplit(x: Tensor, num_or_indices: Any, name: Name = None) -> list[Tensor]:
    """`tensor_split` along the third axis."""
    return _cut("dsplit", x, num_or_indices, 2)


@method
def split_with_sizes(x: Tensor, split_sizes: Sequence[int], dim: int = 0) -> list[Tensor]:
    """Views of pieces of the listed lengths."""
    return pieces("split_with_sizes", x, list(split_sizes), dim)


@api(method=False)
def cartesian_prod(x: Sequence[Tensor], name: Name = None) -> Tensor:
    """A row for each way to take one element from each vector. One vector stays a vector."""
    for vector in tensors_of("cartesian_prod", x):
        shape_of("cartesian_prod", vector, 1)
    return x[0] if len(x) == 1 else flatten(stack(meshgrid(x), -1), 0, len(x) - 1)


@api()
def combinations(x: Tensor, r: int = 2, with_replacement: bool = False, name: Name = None) -> Any:
    """A row for each way to take `r` elements of a vector in their order."""
    (size,), r = shape_of("combinations", x, 1), integer("combinations", "r", r)
    if r < 0:
        raise ValueError(f"combinations: r is {r}, but must not be negative")
    if r == 0:
        return clone(x[:0])
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    return x[tensor_from_array(np.fromiter(choose(range(size), r), np.dtype((np.int64, (r,)))))]
