"""Operators that score a classifier, a tagger or a recogniser."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from oarlock import paddle
from oarlock.paddle._core.arguments import choice, shape_of
from oarlock.paddle._core.checks import ensured
from oarlock.paddle._opset.ragged import sequences_of
from oarlock.paddle._opset.schema import i32, i32s, legacy_only
from oarlock.paddle._tensor import Tensor

_TAGS = {"IOB": "BI", "IOE": "IE", "IOBES": "BIES", "plain": "I"}  # begin, inside, end and single


def binned(x: Tensor, label: Tensor, thresholds: int, tags: Tensor | None) -> tuple[list[Tensor], Any]:
    """The positives and the negatives in each bin of scores, and whether the batch counts, as 0 or 1."""
    shape_of("auc", x, 2)
    scores, positive = x.detach()[:, -1], label.flatten() != 0
    scores = ensured(scores, (scores >= 0) & (scores <= 1), "auc: a score is outside [0, 1]")
    counted = 1 if tags is None else (tags.flatten()[0] != 0).astype("int64")
    bins, empty = (scores * thresholds).astype("int64"), paddle.zeros([thresholds + 1], "int64")
    return [
        empty.index_add(bins, 0, side.astype("int64") * counted) for side in (positive, ~positive)
    ], counted


def slid(state: Tensor, tally: Tensor, counted: Tensor | int, steps: int) -> tuple[Tensor, Tensor]:
    """A state that holds a ring of the last batches' tallies, their sum and a count of runs; and that sum."""
    bins = tally.shape[0]
    ring, runs = state[: steps * bins].reshape([steps, bins]), state[-1:]
    ring = paddle.where(
        (paddle.arange(steps) == runs % steps)[:, None] & (runs * 0 + counted > 0), tally, ring
    )
    recent = ring.sum(0)
    return paddle.concat([ring.flatten(), recent, runs + counted]), recent


def area_under(tallies: Sequence[Tensor], curve: str) -> Any:
    choice("auc", "curve", curve, ("ROC", "PR"))
    hits, alarms = (x.flip(0).astype("float64") for x in tallies)
    all_hits, all_alarms = hits.cumsum(0), alarms.cumsum(0)
    if curve == "ROC":
        area = (alarms * (all_hits - hits / 2)).sum() / (hits.sum() * alarms.sum()).clip(1)
    else:
        before, after = (
            (right + wrong > 0).where(right / (right + wrong), 1)
            for right, wrong in ((all_hits - hits, all_alarms - alarms), (all_hits, all_alarms))
        )
        area = (hits * (before + after) / 2).sum() / hits.sum().clip(1)
    return area


@legacy_only
def auc(
    x: Tensor, label: Tensor, tags: Tensor | None, *states: Tensor, curve: str = "ROC",
    num_thresholds: i32 = 8191, slide_steps: i32 = 1,
) -> Any:  # fmt: skip
    """Over the last `slide_steps` batches, or with 0 over all."""
    tallies, counted = binned(x, label, num_thresholds, tags)
    moved, recent = zip(*(
        slid(state.flatten(), tally, counted, slide_steps) if slide_steps else [state.flatten() + tally] * 2
        for state, tally in zip(states, tallies)
    ))  # fmt: skip
    return area_under(recent, curve), *(new.reshape(old._shape) for new, old in zip(moved, states))


def _chunks(labels: list[int], tags: str, kinds: int) -> Iterator[tuple[int, int, int]]:
    """Each chunk's kind, start and end. A label counts through each kind's tags, and then means no chunk."""
    start, open_kind, closed = 0, kinds, False
    for place, label in enumerate([*labels, kinds * len(tags)]):
        kind, tag = label // len(tags), tags[label % len(tags)]
        if kind != open_kind or closed or tag in "BS":
            if open_kind != kinds:
                yield open_kind, start, place
            start = place
        open_kind, closed = kind, tag in "ES"


@legacy_only
def chunk_eval(
    guesses: Tensor, labels: Tensor, lengths: Tensor | None, *, num_chunk_types: i32,
    chunk_scheme: str = "IOB", excluded_chunk_types: i32s = (),
) -> Any:  # fmt: skip
    """Precision, recall and F1, and how many chunks are guessed, labelled and both."""
    choice("chunk_eval", "chunk_scheme", chunk_scheme, list(_TAGS))
    guessed, labelled = (
        {
            (n, chunk)
            for n, sequence in enumerate(sequences_of(x, lengths))
            for chunk in _chunks(sequence.flatten().tolist(), _TAGS[chunk_scheme], num_chunk_types)
            if chunk[0] not in excluded_chunk_types
        }
        for x in (guesses, labels)
    )
    counts = len(guessed), len(labelled), len(guessed & labelled)
    shares = (counts[2] / (total or 1) for total in (*counts[:2], sum(counts[:2]) / 2))
    return *(paddle.full([1], x, "float32") for x in shares), *(paddle.full([1], n, "int64") for n in counts)


@legacy_only
def edit_distance(
    guesses: Tensor, truths: Tensor, guessed: Tensor | None, true: Tensor | None, *, normalized: bool = False
) -> Any:
    """The number of pairs, and their Levenshtein distances. `guessed` and `true` are lengths."""
    distances = []
    for guess, truth in zip(sequences_of(guesses, guessed), sequences_of(truths, true), strict=True):
        wanted = truth.numpy().ravel()
        row = steps = np.arange(len(wanted) + 1)
        if normalized and not len(wanted):
            raise ValueError("edit_distance: cannot normalize by an empty reference")
        for n, token in enumerate(guess.flatten().tolist(), 1):
            row = np.append(n, np.minimum(row[1:] + 1, row[:-1] + (wanted != token)))
            row = np.minimum.accumulate(row - steps) + steps  # runs of insertions
        distances.append([float(row[-1] / (len(wanted) if normalized else 1))])
    return paddle.full([1], len(distances), "int64"), paddle.to_tensor(distances, "float32")
