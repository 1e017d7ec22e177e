"""The area under a classifier's curve, as part of a program."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock.paddle._core.arguments import choice, shape_of
from oarlock.paddle._core.checks import ensured
from oarlock.paddle._core.flags import get_flags
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.static._program import create_global_var
from oarlock.paddle.tensor.creation import arange, assign, zeros
from oarlock.paddle.tensor.manipulation import concat
from oarlock.paddle.tensor.search import where
from oarlock.runtime.tensor.placement import follows_inputs

_NEWER_MODE = "FLAGS_enable_pir_api"


@follows_inputs
def auc(
    input: Tensor, label: Tensor, curve: str = "ROC", num_thresholds: int = 4095, topk: int = 1,
    slide_steps: int = 1, ins_tag_weight: Tensor | None = None,
) -> tuple[Any, Any, Any]:  # fmt: skip
    """The area for this batch's last column of scores, and how many positives and negatives each bin has.

    As in Paddle, nothing is carried from run to run, and a batch whose first tag is 0 does not count.
    In Paddle's older mode, it gives the area for all runs, that for the last `slide_steps`, and its state.
    """
    choice("auc", "curve", curve, ("ROC", "PR"))
    shape_of("auc", input, 2)
    scores, positive = input.detach()[:, -1], label.flatten() != 0
    scores = ensured(scores, (scores >= 0) & (scores <= 1), "auc: a score is outside [0, 1]")
    counted = 1 if ins_tag_weight is None else (ins_tag_weight.flatten()[0] != 0).astype("int64")
    bins, empty = (scores * num_thresholds).astype("int64"), zeros([num_thresholds + 1], "int64")
    tallies = [empty.index_add(bins, 0, side.astype("int64") * counted) for side in (positive, ~positive)]
    if get_flags(_NEWER_MODE)[_NEWER_MODE]:
        return _area(tallies, curve), tallies[0][None], tallies[1][None]
    totals = [_added_up(tally[None]) for tally in tallies]
    if slide_steps == 0:
        kept, recent = totals, [total[0] for total in totals]
    else:
        kept, recent = map(list, zip(*(_slid(tally, counted, slide_steps) for tally in tallies)))
    return _area([total[0] for total in totals], curve), _area(recent, curve), [*kept, *totals]


def _state(shape: Sequence[int]) -> Tensor:
    return create_global_var(shape, 0, "int64", persistable=True)


def _added_up(tally: Tensor) -> Tensor:
    total = _state(tally.shape)
    return assign(total + tally, total)


def _slid(tally: Tensor, counted: Tensor | int, steps: int) -> tuple[Tensor, Tensor]:
    """A state that holds a ring of the last batches' tallies, their sum and a count of runs; and that sum."""
    bins = tally.shape[0]
    state = _state([(steps + 1) * bins + 1])
    ring, runs = state[: steps * bins].reshape([steps, bins]), state[-1:]
    ring = where((arange(steps) == runs % steps)[:, None] & (runs * 0 + counted > 0), tally, ring)
    recent = ring.sum(0)
    return assign(concat([ring.flatten(), recent, runs + counted]), state), recent


def _area(tallies: Sequence[Tensor], curve: str) -> Tensor:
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
    return area  # type: ignore[no-any-return]
