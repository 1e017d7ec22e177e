"""Whole Jacobians and Hessians, whose rows are worked out when they are first read."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oarlock.paddle._core.arguments import choice, shape_of
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.autograd._backward import grad
from oarlock.paddle.tensor._pieces import concat, stack
from oarlock.paddle.tensor.creation import to_tensor, zeros_like
from oarlock.runtime.tensor.placement import follows_inputs

_OPERATORS = "add sub mul truediv floordiv mod pow matmul"
_COMPARISONS = "eq ne lt le gt ge"


def gradients(ys: Sequence[Tensor], xs: Sequence[Tensor], seeds: Any = None) -> list[Tensor]:
    """They have gradients of their own, and are zeros where there is no path."""
    found = grad(ys, xs, seeds, create_graph=True, allow_unused=True)
    for n, x in enumerate(xs):
        if found[n] is None:
            found[n] = zeros_like(x)
            found[n].stop_gradient = x.stop_gradient
    return found


def joined(tensors: Sequence[Tensor], batched: bool) -> Tensor:
    """All the elements along one axis, after the batch's if there is one."""
    flat = [x.reshape([*x.shape[:batched], math.prod(x.shape[batched:])]) for x in tensors]
    return concat(flat, -1)


class Jacobian:
    """The derivative of each element of `y` by each of the `xs`. Index it, or use it as a tensor.

    With a batch, the first axis of each is the batch's, and the samples must not depend on one another.
    """

    __hash__ = object.__hash__

    def __init__(self, y: Tensor, xs: Sequence[Tensor], batched: bool, axes: tuple[bool, bool]) -> None:
        """`axes` says whether there is an axis for the rows, and one for the columns."""
        self._y, self._xs, self._batched, self._axes = y, xs, batched, axes
        self._rows: dict[int, Tensor] = {}
        self._sizes = math.prod(y.shape[batched:]), sum(math.prod(x.shape[batched:]) for x in xs)
        self.shape: Sequence[int] = [*y.shape[:batched], *(n for n, kept in zip(self._sizes, axes) if kept)]

    def _row(self, n: int) -> Tensor:
        if n not in self._rows:
            self._rows[n] = joined(
                gradients([self._y], self._xs, [_unit(self._y, n, self._batched)]), self._batched
            )
        return self._rows[n]

    def _stacked(self, rows: Sequence[int]) -> Tensor:
        front = self._y.shape[: self._batched]
        if not rows:
            return self._y.new_zeros([*front, 0, self._sizes[1]][: len(self.shape)])  # type: ignore[no-any-return]
        kept = [n for n, kept in zip((len(rows), self._sizes[1]), self._axes) if kept]
        return stack([self._row(n) for n in rows], -2).reshape([*front, *kept])  # type: ignore[no-any-return]

    def __getitem__(self, index: Any) -> Tensor:
        parts = list(index) if isinstance(index, tuple) else [index]
        rows: Any = range(self._sizes[0])
        if self._axes[0] and len(parts) > self._batched and all(type(x) in (int, slice) for x in parts):
            rows = rows[parts[self._batched]]
            rows, parts[self._batched] = ([rows], 0) if isinstance(rows, int) else (rows, slice(None))
        return self._stacked(rows)[tuple(parts)]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self[...].__array__(dtype, copy)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self[...], name)


class Hessian(Jacobian):
    """The Jacobian of a gradient."""


@follows_inputs
def _unit(y: Tensor, n: int, batched: bool) -> Tensor:
    row = np.zeros(y.shape[batched:], y.dtype.numpy)
    row.flat[n] = 1
    return to_tensor(np.broadcast_to(row, y.shape))


def _on_whole(function: Callable[[Any, Any], Any], reflected: bool) -> Callable[[Jacobian, Any], Any]:
    def method(own: Jacobian, other: Any) -> Any:
        operands = own[...], other[...] if isinstance(other, Jacobian) else other
        return function(*operands[:: -1 if reflected else 1])

    return method


for _name in f"{_OPERATORS} {_COMPARISONS}".split():
    setattr(Jacobian, f"__{_name}__", _on_whole(getattr(operator, _name), False))
for _name in _OPERATORS.split():
    setattr(Jacobian, f"__r{_name}__", _on_whole(getattr(operator, _name), True))


def _blocks(name: str, kind: type[Jacobian], ys: Any, xs: Any, batch_axis: int | None) -> Any:
    if isinstance(ys, list | tuple):
        return tuple(_blocks(name, kind, y, xs, batch_axis) for y in ys)
    if isinstance(xs, list | tuple):
        return tuple(_blocks(name, kind, ys, x, batch_axis) for x in xs)
    choice(name, "batch_axis", batch_axis, (None, 0))
    batched = batch_axis == 0
    y_shape, x_shape = (shape_of(name, x, int(batched), batched + 1) for x in (ys, xs))
    if y_shape[:batched] != x_shape[:batched]:
        raise ValueError(f"{name}: shapes {list(y_shape)} and {list(x_shape)} are not of one batch")
    return kind(ys, [xs], batched, (len(y_shape) > batched, len(x_shape) > batched))


def jacobian(ys: Any, xs: Any, batch_axis: int | None = None) -> Any:
    """The `Jacobian` of a scalar or vector by another. Sequences give tuples, with `ys` outermost."""
    return _blocks("jacobian", Jacobian, ys, xs, batch_axis)


def require_scalar(name: str, y: Tensor, batched: bool) -> None:
    if math.prod(shape_of(name, y)[batched:]) != 1:
        raise ValueError(f"{name}: needs one number{' for each sample' * batched}, not shape {list(y.shape)}")


def hessian(ys: Tensor, xs: Any, batch_axis: int | None = None) -> Any:
    """The `Hessian` of one number by a scalar or vector. A sequence of those gives a tuple of tuples."""
    require_scalar("hessian", ys, batch_axis is not None)
    several = isinstance(xs, list | tuple)
    first = gradients([ys], xs if several else [xs])
    return _blocks("hessian", Hessian, first if several else first[0], xs, batch_axis)
