"""Medians and quantiles. A NaN spoils the result, except in the `nan` forms, which leave it out."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from oarlock.graph import dtypes, sizes
from oarlock.ops.reduction import reduced_shape
from oarlock.paddle._core.arguments import Axes, Ints, Name, axes_of, choice
from oarlock.paddle._core.call import converted, never_empty, reshaped
from oarlock.paddle._core.promotion import floating
from oarlock.paddle._core.publish import api
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor.creation import to_tensor, widest_float
from oarlock.paddle.tensor.search import Picked, where


class _Ranking(NamedTuple):
    """The elements of each result as a row, along the last axis."""

    rows: Tensor
    order: Tensor
    numbers: Tensor  # how many are not NaN; those come first in the order
    usable: Tensor  # whether the row gives a number
    shape: Ints  # of the result
    skips_nan: bool  # if so, no NaN gets a gradient

    def at(self, ranks: Tensor) -> Picked:
        """The elements of those ranks. A row that is not usable gives its first NaN."""
        indices = self.order.take_along_axis(
            where(self.usable, converted(ranks, dtypes.int64), self.numbers), -1
        )
        values = self.rows.take_along_axis(indices, -1)
        return Picked(where(self.usable, values, values.detach()) if self.skips_nan else values, indices)

    def shared(self, rank: Tensor) -> Tensor:
        """The value of one rank. All the elements that equal it share its gradient."""
        value = self.at(rank).values
        equals = where(self.rows == value, self.rows, self.rows.dtype.bounds[0])
        if not self.skips_nan and self.rows.is_floating_point():
            spoilt = converted(self.rows.isnan(), self.rows.dtype)
            value = (self.rows * spoilt / spoilt.sum(-1, keepdim=True).clip(1)).sum(-1, keepdim=True)
        return where(self.usable, equals.max(-1, keepdim=True), value)  # type: ignore[no-any-return]


def _ranking(name: str, x: Tensor, axis: Axes, keepdim: bool, skips_nan: bool) -> _Ranking:
    axes = axes_of(name, x, axis)
    kept, length = reduced_shape(x._shape, axes, False), sizes.product(x._shape[n] for n in axes)
    rows = reshaped(x.moveaxis(axes, range(len(kept), x.ndim)), *kept, length)  # type: ignore[arg-type]
    if sizes.surely_equal(length, 0) or rows.is_floating_point():
        rows = never_empty(floating(rows), len(kept), math.nan)
    count = (~rows.isnan()).sum(-1, keepdim=True)
    usable = count > 0 if skips_nan else count == rows._shape[-1]
    return _Ranking(rows, rows.argsort(), count, usable, reduced_shape(x._shape, axes, keepdim), skips_nan)


def _median(name: str, x: Tensor, axis: Axes, keepdim: bool, mode: str, skips_nan: bool = False) -> Any:
    choice(name, "mode", mode, ("avg", "min"))
    ranking = _ranking(name, x, axis, keepdim, skips_nan)
    lower, upper = (ranking.numbers - 1) // 2, ranking.numbers // 2
    if mode == "avg":
        a, b = (converted(ranking.shared(rank), dtypes.accumulator(x.dtype)) for rank in (lower, upper))
        return reshaped(a / 2 + b / 2, *ranking.shape)
    if axis is None or isinstance(axis, list | tuple):
        return reshaped(ranking.shared(lower), *ranking.shape)
    values, indices = ranking.at(lower)
    indices = where(ranking.usable, indices, -1) if ranking.skips_nan else indices
    return Picked(reshaped(values, *ranking.shape), reshaped(indices, *ranking.shape))


@api()
def median(
    x: Any = None, axis: int | None = None, keepdim: bool = False, mode: str | None = None, name: Name = None,
    *, input: Tensor | None = None, dim: int | None = None,
) -> Any:  # fmt: skip
    """The middle value. Of two, "avg" gives the mean; "min" gives the lesser, and along an axis its index.

    The mode is "avg" by default, but "min" in a call with one of PyTorch's keywords, `input` and `dim`.
    """
    mode = mode or ("avg" if input is None and dim is None else "min")
    return _median("median", x if input is None else input, axis if dim is None else dim, keepdim, mode)


@api()
def nanmedian(
    x: Tensor, axis: Axes = None, keepdim: bool = False, mode: str = "avg", name: Name = None
) -> Any:
    """`median` of what is not NaN, in the dtype of `x`. Where nothing is left, the index is -1."""
    found = _median("nanmedian", x, axis, keepdim, mode, skips_nan=True)
    return converted(found, x.dtype) if mode == "avg" else found


def _quantile(
    name: str, x: Tensor, q: Any, axis: Axes, keepdim: bool, interpolation: str, skips_nan: bool = False
) -> Tensor:
    choice(name, "interpolation", interpolation, ("linear", "lower", "higher", "midpoint", "nearest"))
    listed = q.flatten().tolist() if hasattr(q, "flatten") else q if isinstance(q, list | tuple) else [q]
    if not listed or not all(0 <= share <= 1 for share in listed):
        raise ValueError(f"{name}: q must be one or more numbers from 0 to 1, not {listed}")
    ranking = _ranking(name, floating(x), axis, keepdim, skips_nan)
    ranks = converted(ranking.numbers - 1, widest_float()) * to_tensor(listed, widest_float())
    below, above = ranks.floor(), ranks.ceil()
    chosen = {"lower": below, "higher": above, "nearest": ranks.round()}
    if interpolation in chosen:
        values = ranking.at(chosen[interpolation]).values
    else:
        low, high = ranking.at(below).values, ranking.at(above).values
        share = converted(ranks - below, low.dtype) if interpolation == "linear" else 0.5
        values = where(below == above, low, low.lerp(high, share))
    return reshaped(values.moveaxis(-1, 0).clone(), *[len(listed)] * (len(listed) > 1), *ranking.shape)


@api()
def quantile(
    x: Tensor, q: Any, axis: Axes = None, keepdim: bool = False, interpolation: str = "linear",
    name: Name = None,
) -> Tensor:  # fmt: skip
    """The value that the share `q` of the elements lies below. Several shares give a leading axis."""
    return _quantile("quantile", x, q, axis, keepdim, interpolation)


@api()
def nanquantile(
    x: Tensor, q: Any, axis: Axes = None, keepdim: bool = False, interpolation: str = "linear"
) -> Tensor:
    """`quantile` of what is not NaN."""
    return _quantile("nanquantile", x, q, axis, keepdim, interpolation, skips_nan=True)
