"""The area under a classifier's curve, as part of a program."""

from __future__ import annotations

from typing import Any

from oarlock import paddle
from oarlock.paddle._arguments import choice, shape_of
from oarlock.paddle._checks import ensured
from oarlock.paddle._tensor import Tensor
from oarlock.runtime.placement import follows_inputs


@follows_inputs
def auc(
    input: Tensor, label: Tensor, curve: str = "ROC", num_thresholds: int = 4095, topk: int = 1,
    slide_steps: int = 1, ins_tag_weight: Tensor | None = None,
) -> tuple[Any, Any, Any]:  # fmt: skip
    """The area for this batch's last column of scores, and how many positives and negatives each bin has.

    As in Paddle, nothing is carried from run to run, and a batch whose first tag is 0 does not count.
    """
    choice("auc", "curve", curve, ("ROC", "PR"))
    shape_of("auc", input, 2)
    scores, positive = input.detach()[:, -1], label.flatten() != 0
    scores = ensured(scores, (scores >= 0) & (scores <= 1), "auc: a score is outside [0, 1]")
    counted = 1 if ins_tag_weight is None else (ins_tag_weight.flatten()[0] != 0).astype("int64")
    bins, empty = (scores * num_thresholds).astype("int64"), paddle.zeros([num_thresholds + 1], "int64")
    tallies = [empty.index_add(bins, 0, side.astype("int64") * counted) for side in (positive, ~positive)]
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
    return area, tallies[0][None], tallies[1][None]
