"""Joining tensors along an axis, and splitting them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from oarlock.graph import TensorType, dtypes, sizes
from oarlock.ops import control, movement
from oarlock.ops.define import replaced
from oarlock.paddle._core.arguments import (
    Ints,
    Name,
    axis_of,
    integer,
    integers,
    tensors_of,
)
from oarlock.paddle._core.call import Scalar, call, call_sizing, reshaped
from oarlock.paddle._core.publish import api
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor._subscripts import narrowed
from oarlock.paddle.tensor.creation import clone, known_tensor, zeros
from oarlock.paddle.tensor.manipulation import is_number, remembered
from oarlock.runtime.capture import control_flow
from oarlock.runtime.capture.lists import TensorList
from oarlock.runtime.tensor import data_sizes
from oarlock.runtime.tensor.dispatch import apply


@api("cat", "concatenate")
def concat(x: Sequence[Tensor], axis: Any = 0, name: Name = None) -> Tensor:
    """Joins tensors along an existing axis. They must agree in all their other sizes.

    Scalars count as vectors of one element, and empty tensors of another rank are left out.
    """
    if isinstance(x, TensorList) and not x.is_plain:
        return x.joined(integer("concat", "axis", axis), stack=False)  # type: ignore[no-any-return]
    parts = tensors_of("concat", x)
    ranks = {len(part._cell.value.type.shape) for part in parts}
    if len(ranks) > 1 or 0 in ranks:
        # Programs written for Paddle 2 join scalars, which had one axis there.
        parts, rank = [part if part.ndim else reshaped(part, 1) for part in parts], max(1, *ranks)
        parts = [part for part in parts if part.ndim == rank or not is_number(part._type.size, 0)]
    return apply(movement.concat, parts, {"axis": axis_of("concat", parts[0], axis)})[0]  # type: ignore[return-value]


@api()
def stack(x: Sequence[Tensor], axis: int = 0, name: Name = None) -> Tensor:
    """Joins tensors of one shape along a new axis: `n` of `[a, b]` give `[a, n, b]` with `axis=1`."""
    if isinstance(x, TensorList) and not x.is_plain:
        return x.joined(integer("stack", "axis", axis), stack=True)  # type: ignore[no-any-return]
    parts = tensors_of("stack", x)
    axis, type = axis_of("stack", parts[0], axis, 1), parts[0]._type
    if axis < type.ndim and all(part._cell.value.type is type for part in parts):  # two calls for any count
        shape = (*type.shape[:axis], len(parts), *type.shape[axis:])
        return call(movement.reshape, call(movement.concat, *parts, axis=axis), shape=shape)
    for part in parts:
        if part.ndim != parts[0].ndim or any(map(sizes.surely_unequal, part._shape, parts[0]._shape)):
            raise ValueError(f"stack: the tensors differ: {parts[0]._type} and {part._type}")
    rows = [call(movement.reshape, x, shape=(*x._shape[:axis], 1, *x._shape[axis:])) for x in parts]
    return call(movement.concat, *rows, axis=axis)


def tensor_array_to_tensor(input: Any, axis: int = 1, use_stack: bool = False, name: Name = None) -> Any:
    """A tensor array's tensors, joined or stacked along an axis, and the size of each along it."""
    return (stack if use_stack else concat)(input, axis), item_sizes(input, axis)


def item_sizes(items: Any, axis: int) -> Tensor:
    if not isinstance(items, TensorList) or items.is_plain:
        return known_tensor([x._shape[axis] for x in items], dtypes.int32)

    def note(n: Any, found: Any) -> list[Any]:
        found[n] = known_tensor(items[n]._shape[axis], dtypes.int32)
        return [n + 1, found]

    first = [known_tensor(0, dtypes.int64), zeros([count := items.length()], dtypes.int32)]
    return control_flow.loop(lambda n, _: n < count, note, first)[1]  # type: ignore[no-any-return]


@remembered
def _lengths(type: TensorType, given: Ints) -> Ints:
    """From the axis, whether sections are listed, and their count or list. There are none if none fit."""
    axis, is_listed, *lengths = given
    size: Any = type.shape[axis]
    if not is_listed and len(lengths) == 1:
        (count,) = lengths
        lengths = [size // count] * count if count > 0 and sizes.maybe_equal(size % count, 0) else []
    free = [n for n, length in enumerate(lengths) if is_number(length, -1)]
    if free:
        lengths[free[0]] = size - (sum(lengths) + 1)
    fits = lengths and sizes.all_at_least(lengths, 0) and sizes.maybe_equal(sum(lengths), size)
    return (*lengths,) if fits else ()


def pieces(
    name: str, x: Tensor, num_or_sections: Any, axis: Any, take: Callable[..., Tensor] = narrowed
) -> list[Tensor]:
    """What `split` copies, by default as views."""
    axis, given = axis_of(name, x, axis), integers(name, "num_or_sections", num_or_sections)
    lengths = _lengths(x._cell.value.type, (axis, isinstance(num_or_sections, (list, tuple)), *given))
    if not lengths:
        raise ValueError(f"{name}: axis {axis} of {x._type} does not split into {num_or_sections}")
    found, start = [], 0
    for length in lengths:
        found.append(take(x, axis, start, length))
        start += length
    return found


def _copied_slices(x: Tensor, axis: int, start: int, count: int) -> Tensor:
    shape = replaced(x._cell.value.type.shape, axis, count)
    attrs = {"axes": (axis,), "shape": shape, "steps": (1,)}
    return apply(movement.strided_slice, (x, Scalar(start, dtypes.int64)), attrs)[0]  # type: ignore[return-value]


def _split_by_list(x: Tensor, sections: TensorList, axis: int) -> Any:
    """Only the graph knows how many pieces there are, so they are a list of the graph too."""
    lengths = sections.joined(0, stack=False).astype("int64")
    size = known_tensor(x._shape[axis], dtypes.int64)
    free = (lengths == -1).astype("int64")
    lengths = lengths + free * (size - lengths.sum())
    fits = (lengths >= 0).all() & (free.sum() <= 1) & (lengths.sum() == size)
    call_sizing(control.assert_, fits, message=f"split: the lengths do not fit axis {axis}")
    starts, found = lengths.cumsum() - lengths, TensorList()

    def cut(n: Any) -> list[Any]:
        found.append(clone(narrowed(x, axis, starts[n], data_sizes.count_of(lengths[n]))))
        return [n + 1]

    control_flow.loop(lambda n: n < sections.length_tensor(), cut, [zeros([], "int64")])
    return found


@api()
def split(x: Tensor, num_or_sections: Any, axis: Any = 0, name: Name = None) -> list[Tensor]:
    """Copies of that many equal pieces along `axis`, or of pieces of the listed lengths.

    An integer is the number of pieces, not their length as in PyTorch, and must divide the axis. One length
    in a list may be -1, for the rest.

    >>> [piece.tolist() for piece in paddle.arange(6).split(2)]
    [[0, 1, 2], [3, 4, 5]]
    >>> [piece.tolist() for piece in paddle.arange(6).split([1, -1])]
    [[0], [1, 2, 3, 4, 5]]
    """
    if isinstance(num_or_sections, TensorList) and not num_or_sections.is_plain:
        return _split_by_list(x, num_or_sections, axis_of("split", x, axis))  # type: ignore[no-any-return]
    return pieces("split", x, num_or_sections, axis, _copied_slices)


@api()
def chunk(x: Tensor, chunks: int, axis: Any = 0, name: Name = None) -> list[Tensor]:
    """Copies of that many equal pieces. `chunks` must divide the axis; `tensor_split` allows unequal ones."""
    return split(x, integer("chunk", "chunks", chunks), axis)


@api()
def unbind(input: Tensor, axis: int = 0) -> list[Tensor]:
    """A view of each slice along `axis`."""
    axis = axis_of("unbind", input, axis)
    return [input[(*[slice(None)] * axis, n)] for n in range(input._shape[axis])]


@api()
def unstack(x: Tensor, axis: int = 0, num: int | None = None) -> list[Tensor]:
    """A copy of each slice along `axis`."""
    axis = axis_of("unstack", x, axis)
    if num is not None and not sizes.maybe_equal(num, x._shape[axis]):
        raise ValueError(f"unstack: num is {num}, but axis {axis} of {x._type} has another length")
    count = x._shape[axis] if num is None else num
    return [clone(x[(*[slice(None)] * axis, n)]) for n in range(count)]
