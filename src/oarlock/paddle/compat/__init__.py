"""PyTorch's forms of the functions that Paddle has with other arguments or results."""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple

from oarlock.graph import sizes
from oarlock.paddle._core.arguments import axis_of, integer
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._core.promotion import common
from oarlock.paddle._core.publish import api
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor import random
from oarlock.paddle.tensor.search import Picked, one_along

__all__ = ["equal", "max", "median", "min", "nanmedian", "seed", "slogdet", "sort", "split", "unique"]

__getattr__ = attribute_reader(__name__)

_here_only = api(function=False, method=False)


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


@_here_only
def equal(input: Tensor, other: Tensor) -> bool:
    """Whether shapes and elements are equal, whatever the dtypes."""
    dtype = common(input.dtype, other.dtype)
    return bool(input.astype(dtype).equal_all(other.astype(dtype)))


@_here_only
def slogdet(x: Tensor) -> SlogdetResult:
    """The sign of each matrix's determinant, and the logarithm of its absolute value."""
    sign, logarithm = x.slogdet()
    return SlogdetResult(sign, logarithm.real() if logarithm.is_complex() else logarithm)


@_here_only
def sort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Picked:
    """The values in order, and their indices."""
    order = input.argsort(dim, descending)
    return Picked(input.take_along_axis(order, dim) if input.ndim else input.clone(), order)


@_here_only
def split(tensor: Tensor, split_size_or_sections: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """Copies of pieces of that length, the last perhaps shorter, or of the listed lengths."""
    lengths: Any = split_size_or_sections
    size = tensor._shape[axis_of("split", tensor, dim)]
    if not isinstance(lengths, list | tuple):
        if (length := integer("split", "split_size_or_sections", lengths)) < 1:
            raise ValueError(f"split: the pieces cannot have length {length}")
        lengths = [sizes.minimum(length, size - start) for start in range(0, size, length)] or [0]
    return tuple(tensor.split(lengths, dim))


def _extremum(name: str, input: Tensor, dim: Any, keepdim: bool, other: Tensor | None) -> Any:
    if other is not None or isinstance(dim, Tensor):
        return getattr(input, f"{name}imum")(dim if other is None else other)
    if dim is None:
        return getattr(input, name)(keepdim=keepdim)
    return one_along(name, input, dim, keepdim, lambda rows: getattr(rows, f"arg{name}")(-1))


@_here_only
def max(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Tensor | None = None) -> Any:
    """The greatest element; along `dim`, the greatest and their indices; given a tensor, `maximum`."""
    return _extremum("max", input, dim, keepdim, other)


@_here_only
def min(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Tensor | None = None) -> Any:
    """The least element; along `dim`, the least and their indices; given a tensor, `minimum`."""
    return _extremum("min", input, dim, keepdim, other)


@_here_only
def unique(
    input: Tensor, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False,
    dim: int | None = None,
) -> Any:  # fmt: skip
    """`paddle.unique`, with PyTorch's order of arguments."""
    return input.unique(False, return_inverse, return_counts, dim)


@_here_only
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The middle value or the lesser of two, and along `dim` its index too."""
    return input.median(dim, keepdim, "min")


@_here_only
def nanmedian(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """`median` of what is not NaN."""
    found = input.nanmedian(dim, keepdim, "min")
    return found if dim is None else Picked(found.values, found.indices.maximum(0))


def seed() -> int:
    """Starts the random numbers again from an unpredictable seed, and gives that."""
    number = secrets.randbits(63)
    random.seed(number)
    return number
