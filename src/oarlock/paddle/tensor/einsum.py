"""Einstein summation, as a chain of matrix products."""

from __future__ import annotations

import itertools
import math
import re
from typing import Any

from oarlock.graph import sizes
from oarlock.ops.define import broadcast
from oarlock.paddle._core.arguments import tensors_of
from oarlock.paddle._core.call import reshaped
from oarlock.paddle._core.publish import api
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor.creation import eye, positions

_TERM = re.compile(r"([a-z]*)(\.\.\.)?([a-z]*)")
_GUESS = 64  # for an unknown length, in choosing the order of the products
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
    depth = broadcast(x._shape[middle:], y._shape[lead:end]) if inner else ()
    x, y = x.expand([*x._shape[:middle], *depth]), y.expand([*y._shape[:lead], *depth, *y._shape[end:]])
    product: Any = sizes.product
    a = reshaped(x, *x._shape[:lead], product(x._shape[lead:middle]), product(depth))
    b = reshaped(y, *y._shape[:lead], product(depth), product(y._shape[end:]))
    result = a @ b if inner else a * b
    return reshaped(
        result, *result._shape[:lead], *x._shape[lead:middle], *y._shape[end:]
    ), batch + rows + columns


def _lengths(name: str, operands: list[_Labelled]) -> dict[str | int, Any]:
    """The length of each label. An axis of length 1 broadcasts, except along a diagonal."""
    lengths: dict[str | int, Any] = {}
    for x, labels in operands:
        for label, size in zip(labels, x._shape):
            own, before = x._shape[labels.index(label)], lengths.get(label, 1)
            lengths[label] = sizes.broadcast(before, size)
            if lengths[label] is None or not sizes.maybe_equal(own, size):
                other = before if lengths[label] is None else own
                raise ValueError(f"{name}: axes that go together have lengths {other} and {size}")
    return lengths


def contracted(name: str, operands: list[_Labelled], wanted: list[str | int]) -> Any:
    """The product of the operands, with an axis for each `wanted` label, and summed over the others.

    Each step contracts the pair that saves the most memory, and outer products come last.
    """
    guesses = {label: n if isinstance(n, int) else _GUESS for label, n in _lengths(name, operands).items()}
    waiting = list(operands)

    def needed(pair: tuple[int, int]) -> set[str | int]:
        return set(wanted).union(*(labels for n, (_, labels) in enumerate(waiting) if n not in pair))

    def growth(pair: tuple[int, int]) -> tuple[bool, int]:
        left, right = (set(waiting[n][1]) for n in pair)
        made, *spent = (
            math.prod(map(guesses.__getitem__, x)) for x in ((left | right) & needed(pair), left, right)
        )
        return left.isdisjoint(right), made - sum(spent)

    while len(waiting) > 1:
        first, second = pair = min(itertools.combinations(range(len(waiting)), 2), key=growth)
        waiting[first] = _contract(waiting[first], waiting[second], needed(pair))
        del waiting[second]
    return _ordered(_kept(waiting[0], set(wanted)), wanted).clone()


@api(method=False)
def einsum(equation: str, *operands: Any) -> Any:
    """Multiplies the operands, and sums over the labels that the result lacks, as in "ij,jk->ik".

    A label that an operand repeats reads a diagonal, and one that the result repeats writes a diagonal.
    As in Paddle, the case of a letter means nothing.
    """
    listed = len(operands) == 1 and isinstance(operands[0], list | tuple)
    tensors = tensors_of("einsum", operands[0] if listed else operands)
    inputs, arrow, output = equation.replace(" ", "").lower().partition("->")
    terms = inputs.split(",")
    if len(terms) != len(tensors):
        raise ValueError(f"einsum: {equation!r} has {len(terms)} operands, but {len(tensors)} are given")
    labelled = [(x, _labels(term, x.ndim, equation)) for x, term in zip(tensors, terms)]
    every = [label for _, labels in labelled for label in labels]
    if not arrow:
        output = "..." + "".join(sorted(n for n in every if isinstance(n, str) and every.count(n) == 1))
    hidden = len({label for label in every if isinstance(label, int)}) * ("..." in output)
    wanted = _labels(output, len(output.replace("...", "")) + hidden, equation)
    if not set(wanted) <= set(every):
        raise ValueError(f"einsum: the result of {equation!r} has an unknown label")
    diagonals = []
    for axis, label in enumerate(wanted):
        if label in wanted[:axis]:
            diagonals.append((wanted.index(label), axis))
            wanted[axis] = axis  # no other label is a number from 0 up
            labelled.append((eye(_lengths("einsum", labelled)[label], dtype=tensors[0].dtype), [label, axis]))
    if len(labelled) == 1 and labelled[0][1] == wanted and tensors[0].is_contiguous():
        return tensors[0][...]  # as in Paddle, an equation that changes nothing gives a view
    result = contracted("einsum", labelled, wanted)
    for pair in diagonals:  # the zeros of `eye` would let a NaN through
        rows, columns = (positions(result._shape[n], *[1] * (result.ndim - n - 1)) for n in pair)
        result = result.masked_fill(rows != columns, 0)
    return result
