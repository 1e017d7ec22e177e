"""Distinct elements, counts and histograms."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from oarlock.graph import DType, dtypes, sizes
from oarlock.ops import distinct
from oarlock.paddle._core.arguments import Name, axis_of, integer, integers, shape_of
from oarlock.paddle._core.call import call_sizing, converted, never_empty, reshaped, widened
from oarlock.paddle._core.checks import ensured, unless
from oarlock.paddle._core.dtypes import DTypeLike
from oarlock.paddle._core.promotion import floating
from oarlock.paddle._core.publish import api
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor._pieces import concat
from oarlock.paddle.tensor._subscripts import coordinates
from oarlock.paddle.tensor.creation import full, linspace, ones_like, widest_float, zeros
from oarlock.paddle.tensor.search import index_dtype, searchsorted, where
from oarlock.runtime.tensor.data_sizes import count_of


def _slices(name: str, x: Tensor, axis: int | None) -> tuple[Tensor, int, Tensor]:
    """The tensor whose slices are compared, their axis, and one with those along its first axis."""
    x, axis = (reshaped(x, x.size), 0) if axis is None else (x, axis_of(name, x, axis))
    return x.detach(), axis, widened(x.detach()).moveaxis(axis, 0)


def _with_extras(values: Tensor, dtype: DType, *extras: tuple[bool, Tensor]) -> Any:
    asked = [converted(extra, dtype) for wanted, extra in extras if wanted]
    return (values, *asked) if asked else values


@api()
def unique(
    x: Tensor, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False,
    axis: int | None = None, dtype: DTypeLike = "int64", sorted: bool = True, name: Name = None,
) -> Any:  # fmt: skip
    """The distinct elements, or slices along `axis`, always in order. No NaN equals another.

    On request also where each first occurs, which of them each of `x` is, and how often each occurs.
    """
    x, axis, rows = _slices("unique", x, axis)
    first, inverse, counts = call_sizing(distinct.unique_rows, rows)
    extras = (return_index, first), (return_inverse, inverse), (return_counts, counts)
    return _with_extras(x.gather(first, axis), index_dtype("unique", dtype), *extras)


@api()
def unique_consecutive(
    x: Tensor, return_inverse: bool = False, return_counts: bool = False, axis: int | None = None,
    dtype: DTypeLike = "int64", name: Name = None,
) -> Any:  # fmt: skip
    """One element, or slice along `axis`, for each run of equal ones.

    On request also which run each of `x` is in, and how long each run is.
    """
    x, axis, rows = _slices("unique_consecutive", x, axis)
    count = rows._shape[0]
    differs = rows[1:] != rows[:-1]
    begins = concat(
        [
            full([sizes.minimum(count, 1)], True),
            differs.any(list(range(1, rows.ndim))) if rows.ndim > 1 else differs,
        ]
    )
    first = reshaped(found := coordinates(begins), found._shape[0])
    lengths = concat([first, full([1], count, dtypes.int64)])[1:] - first
    extras = (return_inverse, converted(begins, dtypes.int64).cumsum(0) - 1), (return_counts, lengths)
    values = x.gather(first, axis)
    return _with_extras(values, index_dtype("unique_consecutive", dtype), *extras)


@api()
def isin(
    x: Tensor, test_x: Tensor, assume_unique: bool = False, invert: bool = False, name: Name = None
) -> Tensor:
    """Whether each element occurs in `test_x`. `assume_unique` is a hint that is not needed."""
    ordered = test_x.flatten().sort()
    found = searchsorted(ordered, x, right=True) > searchsorted(ordered, x)
    return ~found if invert else found


def _tally(name: str, bins: Tensor, count: Any, weights: Tensor | None) -> Any:
    """How many elements, or how much weight, each of the bins 0 to `count - 1` gets."""
    weights = ones_like(bins, dtypes.int64) if weights is None else weights
    if not sizes.shapes_agree(shape_of(name, weights), bins._shape):
        raise ValueError(f"{name}: the weights must have shape {bins.shape}, not {weights.shape}")
    return zeros([count], weights.dtype).index_add(bins.flatten(), 0, weights.flatten())


@api()
def bincount(x: Tensor, weights: Tensor | None = None, minlength: Any = 0, name: Name = None) -> Any:
    """How often each of 0, 1, 2 and so on occurs in a vector, or the sum of its weights."""
    shape_of("bincount", x, 1)
    count = integer("bincount", "minlength", minlength)
    if x.dtype.kind != "int":
        raise TypeError(f"bincount: needs integers, not {x._type}")
    problem, bins = "bincount: neither the elements nor minlength may be negative", converted(x, dtypes.int64)
    if not sizes.maybe_at_most(0, count, problem):
        raise ValueError(problem)
    bins = unless((bins < 0).any(), bins, problem)
    count = sizes.maximum(count_of(never_empty(bins, 0, -1).max() + 1), count)
    if weights is not None and weights.dtype is not dtypes.float32:
        weights = converted(weights, dtypes.float64)
    return _tally("bincount", bins, count, weights)


def _limits(name: str, x: Tensor, given: Sequence[float] | None, margin: float) -> tuple[Tensor, Tensor]:
    """The given ends or else those of `x`, without NaN. Equal ends are moved out by the margin."""
    if given is not None and not -math.inf < given[0] <= given[1] < math.inf:
        raise ValueError(f"{name}: {given[0]} to {given[1]} is not a finite range")
    if given is None:
        x = never_empty(reshaped(x, x.size), 0, 0)
        low, high = x.masked_fill(x.isnan(), math.inf).min(), x.masked_fill(x.isnan(), -math.inf).max()
        low = ensured(low, low.isfinite() & high.isfinite(), f"{name}: the elements' range is not finite")
    else:
        low, high = (full([], end, x.dtype) for end in given)
    spare = converted(low == high, x.dtype) * margin
    return low - spare, high + spare


def _count_of(name: str, bins: Any) -> Any:
    if (count := integer(name, "bins", bins)) < 1:
        raise ValueError(f"{name}: needs at least one bin, not {count}")
    return count


def _edges(name: str, x: Tensor, bins: Any, given: Sequence[float] | None) -> Tensor:
    low, high = _limits(name, converted(x.detach(), widest_float()), given, 0.5)
    share = linspace(0, 1, _count_of(name, bins) + 1, low.dtype)
    return low * (1 - share) + high * share


@api()
def histogram_bin_edges(
    input: Tensor, bins: int = 100, min: float = 0.0, max: float = 0.0, name: Name = None
) -> Tensor:
    """The float32 edges of equal bins from `min` to `max`. If both are 0, the bins span the elements."""
    given = None if min == max == 0 else (min, max)
    return converted(_edges("histogram_bin_edges", input, bins, given), dtypes.float32)


@api()
def histogram(
    input: Tensor, bins: int = 100, min: float = 0.0, max: float = 0.0, weight: Tensor | None = None,
    density: bool = False, name: Name = None,
) -> Any:  # fmt: skip
    """Counts in equal bins from `min` to `max`. If those are equal, the bins span the elements.

    With `weight` or `density`, the result is float32.
    """
    count, x = _count_of("histogram", bins), input.detach()
    x = converted(x, dtypes.accumulator(x.dtype) if x.dtype.differentiable else widest_float())
    low, high = _limits("histogram", x, None if min == max else (min, max), 1)
    found = converted((x - low) * count / (high - low), dtypes.int64).clip(max=count - 1)
    weight = None if weight is None else converted(weight, dtypes.float32)
    totals = _tally("histogram", where((x >= low) & (x <= high), found, count), count + 1, weight)[:count]
    if density:
        return converted(totals / totals.sum() / ((high - low) / count), dtypes.float32)
    return totals.clone()


@api()
def histogramdd(
    x: Tensor, bins: Any = 10, ranges: Sequence[float] | None = None, density: bool = False,
    weights: Tensor | None = None, name: Name = None,
) -> tuple[Tensor, list[Tensor]]:  # fmt: skip
    """Counts of the points whose coordinates lie along the last axis, and each coordinate's bin edges.

    `bins` is one count, or a count or the edges for each coordinate. `ranges` has two ends for each.
    """
    if x.ndim < 2:
        raise ValueError(f"histogramdd: needs at least two axes, but x is {x._type}")
    x = floating(x.detach())
    coordinates = x.unbind(-1)
    bins = bins if isinstance(bins, list | tuple) else integers("histogramdd", "bins", bins) * x._shape[-1]
    spans = [None] * len(bins) if ranges is None else list(zip(ranges[::2], ranges[1::2]))
    if not len(bins) == len(spans) == len(coordinates):
        raise ValueError(f"histogramdd: bins and ranges must cover each of {len(coordinates)} coordinates")
    edges = [
        converted(given if isinstance(given, Tensor) else _edges("histogramdd", part, given, span), x.dtype)
        for part, given, span in zip(coordinates, bins, spans)
    ]
    # Each axis gets a bin at both ends for what lies outside.
    cells, shape = zeros(x._shape[:-1], dtypes.int64), [len(borders) + 1 for borders in edges]
    for part, borders, size in zip(coordinates, edges, shape):
        cells = cells * size + where(part == borders[-1], size - 2, searchsorted(borders, part, right=True))
    totals = _tally("histogramdd", cells, math.prod(shape), weights).reshape(shape)
    totals = totals[(slice(1, -1),) * len(shape)].cast(x.dtype)
    if density:
        volumes = functools.reduce(lambda a, b: a.unsqueeze(-1) * b, (borders.diff() for borders in edges))
        totals = totals / totals.sum() / volumes
    return totals, [borders.clone() for borders in edges]
