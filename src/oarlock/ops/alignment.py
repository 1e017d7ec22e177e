"""Sums over all the ways to align labels with time steps.

Each operator takes log-probabilities, and gives the negative logarithm of its sum and the gradient of that.
With no alignment, they are infinity and zeros. Lengths and labels are clamped, so callers check first.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from oarlock.graph import Array, Size, TensorType, Value, sizes
from oarlock.graph.dtypes import float32, float64, int64
from oarlock.ops.define import primitive, require, require_shape
from oarlock.ops.elementwise import to
from oarlock.ops.indexing import check
from oarlock.ops.movement import along, filled


def _share(through: Array, total: Array) -> Any:
    """The probability of passing through each place, given that there is an alignment."""
    return np.exp(through - np.where(np.isneginf(total), np.inf, total))


def _advanced(row: Array, jumps: Array) -> Array:
    """What reaches each state from itself, from the one before, and where `jumps` from two before."""
    moved = row.copy()
    moved[:, 1:] = np.logaddexp(row[:, 1:], row[:, :-1])
    np.logaddexp(moved[:, 2:], row[:, :-2], out=moved[:, 2:], where=jumps)
    return moved


def _ctc(scores: Array, labels: Array, steps: Array, counts: Array, *, blank: int) -> list[Array]:
    (length, batch, classes), last = scores.shape, 2 * counts.clip(0, labels.shape[1])[:, None]
    symbols = np.full((batch, 2 * labels.shape[1] + 1), blank)  # the states: labels between blanks
    symbols[:, 1::2] = labels.clip(0, classes - 1)
    states, jumps = np.arange(symbols.shape[1]), symbols[:, 2:] != symbols[:, :-2]
    active = np.arange(length)[:, None, None] < steps[:, None]
    emitted = np.take_along_axis(scores, symbols[None], 2).astype(float)
    emitted[~(active & (states <= last))] = -np.inf

    through, row = np.empty_like(emitted), np.where(states == np.zeros_like(last), 0, -np.inf)
    for t in range(length):
        through[t] = _advanced(row, jumps) + emitted[t]
        row = np.where(active[t], through[t], row)
    ends = np.where((states == last) | (states == last - 1), 0, -np.inf)
    total, row = np.logaddexp.reduce(row + ends, 1, keepdims=True), ends
    for t in reversed(range(length)):
        through[t] += row
        row = np.where(active[t], _advanced((row + emitted[t])[:, ::-1], jumps[:, ::-1])[:, ::-1], row)

    by_class = _share(through, total).swapaxes(0, 1) @ (symbols[..., None] == np.arange(classes))
    return [-total[:, 0], -by_class.swapaxes(0, 1)]


def _results(scores: TensorType, batch: Size, **lengths: TensorType) -> tuple[TensorType, TensorType]:
    for name, type in lengths.items():
        require(type.dtype is int64, f"{name} must be int64")
        require_shape(name, type, (batch,))
    return TensorType(scores.dtype, (batch,)), scores


@primitive(_ctc, (float32, float64), host=True)
def ctc(
    scores: TensorType, labels: TensorType, steps: TensorType, counts: TensorType, *, blank: int
) -> tuple[TensorType, ...]:
    """Connectionist temporal classification (Graves et al., 2006), on `[steps, batch, classes]` scores."""
    require(scores.ndim == 3 and labels.ndim == 2, "scores need three axes, and labels two")
    require(labels.dtype is int64, "labels must be int64")
    require(blank >= 0 and not sizes.surely_less(scores.shape[2] - 1, blank), f"blank {blank} is no class")
    require_shape("labels", labels, (scores.shape[1], labels.shape[1]))
    return _results(scores, scores.shape[1], steps=steps, counts=counts)


def _transducer(scores: Array, steps: Array, counts: Array, *, fastemit: float) -> list[Array]:
    batch, length, width, _ = scores.shape
    steps, counts = steps.clip(0, length), counts.clip(0, width - 1)
    times, places = np.ogrid[:length, :width]
    inside = (times < steps[:, None, None]) & (places <= counts[:, None, None])
    # An extra row and column that nothing passes through are also the neighbours at index -1.
    blank, label, before, after = np.full((4, batch, length + 1, width + 1), -np.inf)
    blank[:, :-1, :-1] = np.where(inside, scores[..., 0], -np.inf)
    label[:, :-1, :-1] = np.where(inside & (places < counts[:, None, None]), scores[..., 1], -np.inf)
    diagonals = [np.nonzero(times + places == n) for n in range(length + width - 1)]

    before[:, 0, 0] = after[np.arange(batch), steps, counts] = 0
    for t, u in diagonals[1:]:
        before[:, t, u] = np.logaddexp(
            before[:, t - 1, u] + blank[:, t - 1, u], before[:, t, u - 1] + label[:, t, u - 1]
        )
    for t, u in reversed(diagonals):
        onwards = np.logaddexp(blank[:, t, u] + after[:, t + 1, u], label[:, t, u] + after[:, t, u + 1])
        after[:, t, u] = np.logaddexp(after[:, t, u], onwards)

    moves = (
        (before + blank)[:, :-1, :-1] + after[:, 1:, :-1],
        (before + label)[:, :-1, :-1] + after[:, :-1, 1:],
    )
    slopes = _share(np.stack(moves, 3), after[:, :1, :1, None]) * [-1, -1 - fastemit]
    return [-after[:, 0, 0], slopes]


@primitive(_transducer, (float32, float64), host=True)
def transducer(
    scores: TensorType, steps: TensorType, counts: TensorType, *, fastemit: float
) -> tuple[TensorType, ...]:
    """The RNN transducer (Graves, 2012). Scores are `[batch, steps, labels + 1, 2]`: blank, and next label.

    The labels' gradients are multiplied by `1 + fastemit` (Yu et al., 2021).
    """
    require(scores.ndim == 4 and scores.shape[3] == 2, "scores need four axes, the last of size 2")
    return _results(scores, scores.shape[0], steps=steps, counts=counts)


def _first_gradient(name: str, g: Any, slopes: Value, batch_axis: int) -> Value:
    if g[1] is not None:
        # The tape asks what to save for both results, so the refusal has to wait until this runs.
        zero, problem = filled(0, int64, ()), f"{name} has no second gradient"
        return slopes * to(
            check(zero, zero > 0, zero, error=NotImplementedError, problem=problem), slopes.dtype
        )
    return along(g[0], batch_axis, slopes.ndim) * slopes


ctc.grad = lambda g, out, *operands, blank: _first_gradient("ctc", g, out[1], 1)
transducer.grad = lambda g, out, *operands, fastemit: _first_gradient("transducer", g, out[1], 0)
