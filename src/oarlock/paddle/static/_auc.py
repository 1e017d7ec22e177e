"""The area under a classifier's curve, as part of a program."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock.paddle._core.flags import get_flags
from oarlock.paddle._opset.operators.metrics import area_under, binned, slid
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.static._program import create_global_var
from oarlock.paddle.tensor.creation import assign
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
    tallies, counted = binned(input, label, num_thresholds, ins_tag_weight)
    if get_flags(_NEWER_MODE)[_NEWER_MODE]:
        return area_under(tallies, curve), tallies[0][None], tallies[1][None]
    totals = [_added_up(tally[None]) for tally in tallies]
    if slide_steps == 0:
        kept, recent = totals, [total[0] for total in totals]
    else:
        kept, recent = map(list, zip(*(_slid(tally, counted, slide_steps) for tally in tallies)))
    return area_under([total[0] for total in totals], curve), area_under(recent, curve), [*kept, *totals]


def _state(shape: Sequence[int]) -> Tensor:
    return create_global_var(shape, 0, "int64", persistable=True)


def _added_up(tally: Tensor) -> Tensor:
    total = _state(tally.shape)
    return assign(total + tally, total)


def _slid(tally: Tensor, counted: Tensor | int, steps: int) -> tuple[Tensor, Tensor]:
    state = _state([(steps + 1) * tally.shape[0] + 1])
    moved, recent = slid(state, tally, counted, steps)
    return assign(moved, state), recent
