"""Products other than the plain one of two matrices, functions of matrices, and covariances."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from oarlock.graph import dtypes, sizes
from oarlock.ops import elementwise
from oarlock.paddle._core.arguments import Name, axis_of, integer, integers, shape_of, tensors_of
from oarlock.paddle._core.call import Scalar, call, converted, expanded, never_empty, reshaped
from oarlock.paddle._core.checks import unless
from oarlock.paddle._core.publish import api, method, public
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor._decompositions import adjoint, order_of, sides_of
from oarlock.paddle.tensor._solving import inverted, solved
from oarlock.paddle.tensor.creation import clone, eye
from oarlock.paddle.tensor.einsum import contracted
from oarlock.paddle.tensor.manipulation import broadcast_tensors

_FIRST_OF_THREE = 9  # Paddle's default axis for `cross`

# The Padé approximant of exp of degree 13, and the norm up to which it is exact in float64 (Higham, 2005).
_PADE = [math.comb(13, k) / math.perm(26, k) for k in range(14)]
_PADE_REACH = 5.37
_SQUARINGS = 32


@api()
def matrix_transpose(x: Tensor, name: Name = None) -> Any:
    """A view with the last two axes swapped."""
    sides_of("matrix_transpose", x)
    return x.mT


@api(method=False)
def vecdot(x: Tensor, y: Tensor, axis: int = -1, name: Name = None) -> Any:
    """The sum of `conj(x) * y` along an axis."""
    return (x.conj() * y).sum(axis)


@api()
def inner(x: Tensor, y: Tensor, name: Name = None) -> Any:
    """The sums of products over both last axes. As in Paddle, a single element just multiplies."""
    problem = "inner: a side of unknown size has one element, which gives the result another shape"
    if not all(sizes.maybe_unequal(side._type.size, 1, problem) for side in (x, y)):
        return x * y
    if not sizes.maybe_equal(x._shape[-1], y._shape[-1]):
        raise ValueError(f"inner: the last axes differ: x is {x._type}, y is {y._type}")
    return tensordot(x, y, [-1])


@api()
def kron(x: Tensor, y: Tensor, name: Name = None) -> Tensor:
    """The Kronecker product: a block of `y` for each element of `x`, scaled by it."""
    rank = max(x.ndim, y.ndim)
    blocks, within = ((1,) * (rank - side.ndim) + side._shape for side in (x, y))
    scales = reshaped(x, *itertools.chain(*((n, 1) for n in blocks)))
    block = reshaped(y, *itertools.chain(*((1, n) for n in within)))
    return reshaped(scales * block, *(a * b for a, b in zip(blocks, within)))


@api()
def cross(x: Tensor, y: Tensor, axis: int | None = _FIRST_OF_THREE, name: Name = None) -> Any:
    """The cross products of the vectors along `axis`, by default the first axis of length 3."""
    x, y = broadcast_tensors([x, y])
    if axis is None or axis == _FIRST_OF_THREE:
        axes = [n for n, size in enumerate(x._shape) if not sizes.surely_unequal(size, 3)]
    else:
        axes = [axis_of("cross", x, axis)]
    if not sizes.maybe_equal(sizes.product(x._shape[n] - 3 for n in axes), 0):
        raise ValueError(f"cross: needs an axis of length 3, but the operands have shape {list(x._shape)}")
    result = None
    for n in reversed(axes):  # any unknown size may turn out to be the first 3
        chosen = sizes.indicator(x._shape[n], 3)
        along = (x * y.roll(-1, n) - x.roll(-1, n) * y).roll(-1, n)
        if result is not None and not isinstance(chosen, int):
            along = call(elementwise.where, Scalar(chosen, dtypes.bool_), along, result)
        result = along
    return result


def _paired_axes(x: Tensor, y: Tensor, axes: Any) -> list[Sequence[int]]:
    if isinstance(axes, Tensor):
        axes = axes.tolist()
    if not isinstance(axes, list | tuple | range):
        count = integer("tensordot", "axes", axes)
        if not 0 <= count <= min(x.ndim, y.ndim):
            raise ValueError(f"tensordot: {x._type} and {y._type} do not both have {count} axes")
        return [range(x.ndim - count, x.ndim), range(count)]
    lists = axes[:2] if axes and np.ndim(axes[0]) else [axes]
    first, last = (integers("tensordot", "axes", lists[n]) for n in (0, -1))
    return [first + last[len(first) :], last + first[len(last) :]]


@api()
def tensordot(x: Tensor, y: Tensor, axes: Any = 2, name: Name = None) -> Any:
    """Sums products over pairs of axes, where a length of 1 broadcasts.

    `axes` is how many at the end of `x` meet the start of `y`, or a list for both, or a list for each. The
    shorter of two lists goes on as the longer does.
    """
    left, right = (
        [axis_of("tensordot", side, n) for n in some] for side, some in zip((x, y), _paired_axes(x, y, axes))
    )
    if len(set(left)) < len(left) or len(set(right)) < len(right):
        raise ValueError(f"tensordot: axes {axes} name an axis twice")
    labels = [left[right.index(n)] if n in right else x.ndim + n for n in range(y.ndim)]
    kept = [label for label in (*range(x.ndim), *labels) if label not in left]
    return contracted("tensordot", [(x, [*range(x.ndim)]), (y, [*labels])], [*kept])


@method
def multi_dot(x: Sequence[Tensor], name: Name = None) -> Any:
    """The product of matrices, in the order that `einsum` would choose. Either end may be a vector."""
    chain = tensors_of("multi_dot", x)
    last = len(chain) - 1
    shapes = [shape_of("multi_dot", m, *((1, 2) if n in (0, last) else (2,))) for n, m in enumerate(chain)]
    if not last or not all(sizes.maybe_equal(a[-1], b[0]) for a, b in itertools.pairwise(shapes)):
        raise ValueError(f"multi_dot: needs two or more shapes that fit, not {[*map(list, shapes)]}")
    labels: list[Any] = [[n, n + 1] for n in range(len(chain))]
    labels[0], labels[-1] = labels[0][-chain[0].ndim :], labels[-1][: chain[-1].ndim]
    return contracted("multi_dot", list(zip(chain, labels)), labels[0][:-1] + labels[-1][1:])


@method
def matrix_power(x: Tensor, n: int, name: Name = None) -> Any:
    """The product of `n` copies of each matrix, or of `-n` copies of its inverse."""
    order, n = order_of("matrix_power", x), integer("matrix_power", "n", n)
    if n == 0:  # it stays on the tape, with a gradient of zero
        identity = eye(order, dtype=x.dtype)
        return call(elementwise.where, identity == identity, identity, x)
    base = power = inverted("matrix_power", x) if n < 0 else clone(x)
    for bit in f"{abs(n):b}"[1:]:
        power = power @ power @ base if bit == "1" else power @ power
    return power


@public
def matrix_exp(x: Tensor, name: Name = None) -> Any:
    """The exponential of each matrix, by scaling and squaring. A norm above 2e10 gives NaN."""
    if x.ndim == 0:
        return x.exp()
    order = order_of("matrix_exp", x)
    norm = never_empty(x.detach().abs().sum(-2, keepdim=True), x.ndim - 1, 0).max(-1, True)
    halvings = (norm / _PADE_REACH).log2().ceil().clip(0)
    x = x * call(elementwise.where, halvings > _SQUARINGS, Scalar(math.nan, norm.dtype), 0.5**halvings)
    powers = [eye(order, dtype=x.dtype), x @ x]
    while len(powers) < len(_PADE) // 2:
        powers.append(powers[-1] @ powers[1])
    even, odd = (sum(power * c for power, c in zip(powers, _PADE[first::2])) for first in (0, 1))
    odd = x @ odd
    result = solved("matrix_exp", even - odd, even + odd)
    for turn in range(_SQUARINGS):  # as many for any matrix, so that no value is read
        result = call(elementwise.where, halvings > turn, result @ result, result)
    return result


@method
def cov(
    x: Tensor, rowvar: bool = True, ddof: bool = True, fweights: Tensor | None = None,
    aweights: Tensor | None = None, name: Name = None,
) -> Any:  # fmt: skip
    """The covariances of variables that lie in rows, or in columns. With `ddof` the estimate is unbiased.

    `fweights` say how often each observation was made, and `aweights` how far to trust it.
    """
    rows = x.unsqueeze(0) if len(shape_of("cov", x, 1, 2)) == 1 else x if rowvar or x._shape[0] == 1 else x.T
    ones = expanded(Scalar(1, rows.real().dtype), rows._shape[1:])
    often, trust = (ones if given is None else converted(given, ones.dtype) for given in (fweights, aweights))
    if not all(sizes.shapes_agree(given._shape, ones._shape) for given in (often, trust)):
        raise ValueError(f"cov: weights must be vectors with one for each of {ones._shape[0]} observations")
    weights = often * trust
    if fweights is not None or aweights is not None:
        bad = ((often < 0) | (often != often.round()) | (trust < 0)).any() | (weights.sum() == 0)
        rows = unless(bad, rows, "cov: weights must not be negative or all zero, and fweights must be whole")
    total = weights.sum()
    centred = rows - (rows * weights).sum(1, keepdim=True) / total
    count = total - (weights * trust).sum() / total if ddof else total
    return ((centred * weights) @ adjoint(centred) / count.clip(0)).squeeze()


@method
def corrcoef(x: Tensor, rowvar: bool = True, name: Name = None) -> Any:
    """The Pearson correlations of variables that lie in rows, or in columns."""
    shape_of("corrcoef", x, 1, 2)
    covariances = cov(x, rowvar)
    if covariances.ndim == 0:
        return covariances / covariances
    spreads = covariances.diagonal().real().sqrt()
    ratios = covariances / spreads / spreads.unsqueeze(-1)
    return ratios if ratios.is_complex() else ratios.clip(-1, 1)
