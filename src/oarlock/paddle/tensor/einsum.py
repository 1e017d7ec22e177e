"""Einstein summation, as a chain of matrix products."""

from __future__ import annotations

import re
from typing import Any

from oarlock.graph import sizes
from oarlock.paddle._arguments import tensors_of
from oarlock.paddle._dispatch import reshaped
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor._registry import api

_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")
# A letter, or for an axis under the ellipsis its distance from the ellipsis's end.
_Labelled = tuple[Tensor, list[str | int]]


def _labels(term: str, rank: int, equation: str) -> list[str | int]:
    match = _TERM.fullmatch(term)
    hidden = rank - len(term.replace("...", ""))
    if match is None or hidden < 0 or (hidden and not match[2]):
        raise ValueError(f"einsum: {term!r} in {equation!r} does not label {rank} axes")
    return [*match[1], *range(-hidden, 0), *match[3]]


def _kept(operand: _Labelled, needed: set[str | int]) -> _Labelled:
    """Takes the diagonal for each repeated label, and sums over those that are not needed."""
    x, labels = operand
    while repeated := [label for label in labels if labels.count(label) > 1]:
        first, second = [axis for axis, label in enumerate(labels) if label == repeated[0]][:2]
        x = x.diagonal(0, first, second)
        labels = [label for axis, label in enumerate(labels) if axis not in (first, second)] + repeated[:1]
    if summed := [axis for axis, label in enumerate(labels) if label not in needed]:
        x = x.sum(summed, x.dtype)
    return x, [label for label in labels if label in needed]


def _ordered(operand: _Labelled, order: list[str | int]) -> Any:
    x, labels = operand
    return x.transpose([labels.index(label) for label in order])


def _contract(left: _Labelled, right: _Labelled, needed: set[str | int]) -> _Labelled:
    left, right = _kept(left, needed.union(right[1])), _kept(right, needed.union(left[1]))
    shared = [label for label in left[1] if label in right[1]]
    batch, inner = [n for n in shared if n in needed], [n for n in shared if n not in needed]
    rows, columns = ([label for label in side[1] if label not in shared] for side in (left, right))
    x, y = _ordered(left, batch + rows + inner), _ordered(right, batch + inner + columns)
    lead, middle, end = len(batch), len(batch) + len(rows), len(batch) + len(inner)
    depth = [b if sizes.surely_equal(a, 1) else a for a, b in zip(x._shape[middle:], y._shape[lead:end])]
    x, y = x.expand([*x._shape[:middle], *depth]), y.expand([*y._shape[:lead], *depth, *y._shape[end:]])
    product: Any = sizes.product
    a = reshaped(x, *x._shape[:lead], product(x._shape[lead:middle]), product(depth))
    b = reshaped(y, *y._shape[:lead], product(depth), product(y._shape[end:]))
    result = a @ b if inner else a * b
    return reshaped(
        result, *result._shape[:lead], *x._shape[lead:middle], *y._shape[end:]
    ), batch + rows + columns


@api(method=False)
def einsum(equation: str, *operands: Any) -> Any:
    """Multiplies the operands, and sums over the labels that the result lacks, as in "ij,jk->ik"."""
    listed = len(operands) == 1 and isinstance(operands[0], list | tuple)
    tensors = tensors_of("einsum", operands[0] if listed else operands)
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if len(terms) != len(tensors):
        raise ValueError(f"einsum: {equation!r} has {len(terms)} operands, but {len(tensors)} are given")
    waiting = [(x, _labels(term, x.ndim, equation)) for x, term in zip(tensors, terms)]
    lengths: dict[str | int, int] = {}
    for x, labels in waiting:
        for label, size in zip(labels, x._shape):
            if not sizes.surely_equal(size, 1) and not sizes.maybe_equal(
                lengths.setdefault(label, size), size
            ):
                raise ValueError(f"einsum: an axis of {equation!r} has lengths {lengths[label]} and {size}")
    every = [label for _, labels in waiting for label in labels]
    if not arrow:
        output = "..." + "".join(sorted(n for n in every if isinstance(n, str) and every.count(n) == 1))
    hidden = len({label for label in every if isinstance(label, int)}) * ("..." in output)
    wanted = _labels(output, len(output.replace("...", "")) + hidden, equation)
    if len(set(wanted)) < len(wanted) or not set(wanted) <= set(every):
        raise ValueError(f"einsum: the result of {equation!r} has a repeated or unknown label")
    result = waiting.pop(0)
    while waiting:
        operand = waiting.pop(0)
        result = _contract(result, operand, set(wanted).union(*(labels for _, labels in waiting)))
    return _ordered(_kept(result, set(wanted)), wanted).clone()
