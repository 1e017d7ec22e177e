"""Reading the arguments that many functions share. `name` is the calling function's, for errors."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from oarlock.graph import Dim, sizes
from oarlock.paddle._core.call import reshaped
from oarlock.paddle._tensor import BadTypeError, BadValueError, Tensor
from oarlock.runtime.tensor import data_sizes

# While a program is traced, a size may also be a `Dim`.
Ints = tuple[Any, ...]
Axes = int | Sequence[int] | Tensor | None
ShapeLike = Sequence[Any] | Tensor | int
Name = str | None


def _not_a_tensor(name: str, x: object) -> TypeError:
    return BadTypeError(f"{name}: needs a Tensor, not {type(x).__name__}")


def shape_of(name: str, x: Tensor, *ranks: int) -> Ints:
    """The shape of `x`, which must be a tensor, and of one of the ranks if any are given."""
    if not isinstance(x, Tensor):
        raise _not_a_tensor(name, x)
    shape = x._cell.value.type.shape
    if ranks and len(shape) not in ranks:
        raise BadValueError(f"{name}: needs {' or '.join(map(str, ranks))} axes, but got shape {list(shape)}")
    return shape


def tensors_of(name: str, xs: Any) -> list[Tensor]:
    found = list(xs)
    if not found:
        raise BadValueError(f"{name}: needs at least one tensor")
    for x in found:
        if not isinstance(x, Tensor):
            raise _not_a_tensor(name, x)
    return found


def row_labels(name: str, scores: Tensor, label: Tensor) -> Tensor:
    """A vector with a label for each row of a matrix, from one that may also be a column."""
    rows, _ = shape_of(name, scores, 2)
    if not sizes.shapes_agree(shape_of(name, label, 1, 2), (rows, 1)[: label.ndim]):
        raise BadValueError(f"{name}: {scores._type} scores need a label a row, not {label._type}")
    return reshaped(label, rows)


def integers(name: str, argument: str, value: Any) -> Ints:
    """One integer or several, any of which may be in a tensor."""
    if type(value) is int:
        return (value,)
    items = tuple(value) if isinstance(value, (list, tuple, range)) else (value,)
    for item in items:
        if type(item) is not int:
            break
    else:
        return items
    found: list[Any] = []
    for item in items:
        if item.__class__ is int or item.__class__ is Dim:
            found.append(item)
            continue
        parts = data_sizes.elements_of(item) if isinstance(item, Tensor) else item
        try:
            for part in parts.flat if hasattr(parts, "flat") else (parts,):
                found.append(part if isinstance(part, Dim) else operator.index(part))
        except TypeError:
            raise BadTypeError(f"{name}: {argument} must be made of integers, not {value!r}") from None
    return tuple(found)


def integer(name: str, argument: str, value: Any) -> Any:
    if value.__class__ is int:
        return value
    found = integers(name, argument, value)
    if len(found) != 1:
        raise BadValueError(f"{name}: {argument} must be one integer, not {value!r}")
    return found[0]


class _AxisError(BadValueError, IndexError):
    """Paddle raises either, as NumPy's is both."""


def axis_of(name: str, x: Tensor, axis: Any, extra: int = 0) -> int:
    """A non-negative axis of `x`, or of a tensor with `extra` more axes."""
    rank = len(x._cell.value.type.shape if isinstance(x, Tensor) else shape_of(name, x)) + extra
    if axis.__class__ is int and -rank <= axis < rank:
        return axis % rank
    axis = integer(name, "axis", axis)
    if not -rank <= axis < rank:
        raise _AxisError(f"{name}: axis {axis} is out of range for shape {list(x._shape)}")
    return int(axis % rank)


def axes_of(name: str, x: Tensor, axis: Axes) -> Ints:
    """Distinct axes in order. None or an empty list means all of them."""
    rank = len(shape_of(name, x))
    if axis.__class__ is int and -rank <= axis < rank:
        return (axis % rank,)
    given = () if axis is None else integers(name, "axis", axis)
    if not given or (rank == 0 and given in ((0,), (-1,))):
        return tuple(range(rank))
    axes = sorted({axis_of(name, x, one) for one in given})
    if len(axes) < len(given):
        raise BadValueError(f"{name}: axis {list(given)} names an axis twice")
    return tuple(axes)


def choice(name: str, argument: str, value: Any, choices: Sequence[Any]) -> None:
    if value not in choices:
        raise BadValueError(f"{name}: {argument} must be one of {list(choices)}, not {value!r}")
