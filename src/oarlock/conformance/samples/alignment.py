"""Samples of the sums over alignments. Their gradients are among their results, and have none themselves."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from oarlock.conformance.operands import Operand, exactly, tensor
from oarlock.conformance.records import case, record
from oarlock.graph import Array
from oarlock.graph.dtypes import int64
from oarlock.ops.alignment import ctc, transducer


def _summed(scores: Array, paths: Iterable[list[Any]]) -> list[Array]:
    """The loss and its gradient. Each path is a list of the positions whose scores it adds up."""
    total, slopes = 0, np.zeros_like(scores)
    for path in paths:
        odds = np.exp(sum(scores[place] for place in path))
        total += odds
        slopes[tuple(zip(*path))] -= odds
    return [-np.log(total), slopes / total]


def _ctc(scores: Array, labels: Array, steps: Array, counts: Array, blank: int) -> list[Array]:
    def paths(n: int) -> Iterable[list[Any]]:
        for path in itertools.product(range(scores.shape[2]), repeat=steps[n]):
            if [c for c, _ in itertools.groupby(path) if c != blank] == list(labels[n, : counts[n]]):
                yield list(enumerate(path))

    losses, slopes = zip(*(_summed(scores[:, n], paths(n)) for n in range(len(steps))))
    return [np.stack(losses), np.stack(slopes, 1)]


def _transducer(scores: Array, steps: Array, counts: Array, fastemit: float) -> list[Array]:
    def paths(n: int) -> Iterable[list[Any]]:
        for order in set(itertools.permutations([0] * (steps[n] - 1) + [1] * counts[n])):
            moves = [*order, 0]
            yield [(moves[:k].count(0), moves[:k].count(1), move) for k, move in enumerate(moves)]

    losses, slopes = zip(*(_summed(scores[n], paths(n)) for n in range(len(steps))))
    return [np.stack(losses), np.stack(slopes) * [1, 1 + fastemit]]


def _integers(*rows: Any) -> list[Operand]:
    return [exactly(row, int64) for row in rows]


record(
    ctc,
    case(tensor(5, 3, 3), *_integers([[0, 2, 2], [2, 0, 0], [0, 0, 0]], [5, 3, 2], [3, 2, 0]), blank=1),
    expected=_ctc,
    invalid=[case(tensor(5, 2, 3), *_integers([[1], [1]], [5], [1, 1]), blank=0)],
    kept=(3,),
    gradient=False,
)
record(
    transducer,
    case(tensor(3, 4, 3, 2), *_integers([4, 2, 3], [2, 1, 0]), fastemit=0.25),
    expected=_transducer,
    invalid=[case(tensor(1, 4, 3, 5), *_integers([4], [2]), fastemit=0.0)],
    kept=(2, 3),
    gradient=False,
)
