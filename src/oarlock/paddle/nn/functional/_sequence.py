"""Losses that align labels with time steps."""

from __future__ import annotations

from typing import Any

from oarlock.graph import dtypes, sizes
from oarlock.ops import alignment, indexing
from oarlock.paddle._core.arguments import Name, shape_of
from oarlock.paddle._core.call import call, converted
from oarlock.paddle._core.checks import in_range
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.functional.activation import log_softmax
from oarlock.paddle.nn.functional.extension import sequence_mask
from oarlock.paddle.nn.functional.loss import reduced
from oarlock.paddle.tensor._pieces import concat, stack
from oarlock.paddle.tensor.creation import full
from oarlock.runtime.tensor.placement import follows_inputs

__all__ = ["ctc_loss", "rnnt_loss"]


def _targets(
    name: str, steps: Any, batch: Any, classes: Any, blank: int, labels: Tensor, *lengths: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The labels, with blanks for their padding, and each sequence's numbers of steps and of labels."""
    rows, longest = shape_of(name, labels, 2)
    for given in lengths:
        shape_of(name, given)
    if not all(sizes.maybe_equal(n, batch) for n in (rows, *(x._type.size for x in lengths))):
        raise ValueError(f"{name}: labels, input_lengths and label_lengths must each have {batch} rows")
    if blank < 0 or not sizes.maybe_at_most(blank, classes - 1):
        raise ValueError(f"{name}: blank {blank} is not one of {classes} classes")
    counts = in_range(name, "label_lengths", lengths[1].flatten(), 0, longest)
    labels = labels.masked_fill(~sequence_mask(counts, longest, "bool"), blank)
    steps = in_range(name, "input_lengths", lengths[0].flatten(), 0, steps)
    return in_range(name, "labels", labels, 0, classes - 1), steps, counts


@follows_inputs
def ctc_loss(
    log_probs: Tensor, labels: Tensor, input_lengths: Tensor, label_lengths: Tensor, blank: int = 0,
    reduction: str = "mean", norm_by_times: bool = False, zero_infinity: bool = False,
) -> Tensor:  # fmt: skip
    """Connectionist temporal classification: minus the log-probability of all alignments with the labels.

    - `log_probs`: `[steps, batch, classes]` logits. Despite the name, it applies the softmax itself.
    - `labels`: `[batch, longest]` integers, padded at the end.
    - `input_lengths` and `label_lengths`: `[batch]`, how much of each row counts.

    A sequence with too few steps for its labels has loss 0. "mean" first divides each loss by its number of
    labels. `norm_by_times` divides only the gradients, by the number of steps.
    """
    length, batch, classes = shape_of("ctc_loss", log_probs, 3)
    labels, steps, counts = _targets(
        "ctc_loss", length, batch, classes, blank, labels, input_lengths, label_lengths
    )
    # Only the scores of the blank and of a row's own labels go to the host, each under its first position.
    used = concat([full([batch, 1], blank, dtypes.int64), labels], 1)
    positions = (labels[..., None] == used[:, None]).astype(dtypes.int32).argmax(2)
    scores = log_softmax(log_probs, 2, dtypes.accumulator(log_probs.dtype))
    scores = call(indexing.take_along_axis, scores, used[None], axis=2)
    losses = call(alignment.ctc, scores, positions, steps, counts, blank=0)

    repeats = ((labels[:, 1:] == labels[:, :-1]) & (labels[:, 1:] != blank)).sum(1)
    dropped = steps < counts + repeats
    losses = losses.masked_fill(dropped | losses.isinf() if zero_infinity else dropped, 0)
    if norm_by_times:
        finite = losses.masked_fill(losses.isinf(), 0)
        losses = losses.detach() + (finite - finite.detach()) / steps.clip(1).astype(losses.dtype)
    if reduction == "mean":
        losses = losses / counts.clip(1).astype(losses.dtype)
    return reduced("ctc_loss", losses, reduction)


def transducer_columns(scores: Tensor, labels: Tensor, blank: int) -> Tensor:
    """For each place in the lattice, the classes of its two moves: the blank, and the next label."""
    batch, _, places, _ = scores._shape
    blanks = full([batch, places], blank, dtypes.int64)
    return stack([blanks, concat([converted(labels, dtypes.int64), blanks[:, :1]], 1)], 2)[:, None]


@follows_inputs
def rnnt_loss(
    input: Tensor, label: Tensor, input_lengths: Tensor, label_lengths: Tensor, blank: int = 0,
    fastemit_lambda: float = 0.001, reduction: str = "mean", name: Name = None,
) -> Tensor:  # fmt: skip
    """The RNN transducer's loss, from `[batch, steps, labels + 1, classes]` log-probabilities.

    They are not normalised here. `fastemit_lambda` adds that share to the gradients of emitting a label.
    """
    batch, length, places, classes = shape_of("rnnt_loss", input, 4)
    label, steps, counts = _targets(
        "rnnt_loss", length, batch, classes, blank, label, input_lengths, label_lengths
    )
    if not sizes.maybe_equal(places, label._shape[1] + 1):
        raise ValueError(
            f"rnnt_loss: input of shape {input.shape} does not fit labels of shape {label.shape}"
        )
    scores = call(indexing.take_along_axis, input, transducer_columns(input, label, blank), axis=3)
    scores = converted(scores, dtypes.accumulator(input.dtype))
    losses = call(alignment.transducer, scores, steps, counts, fastemit=float(fastemit_lambda))
    return reduced("rnnt_loss", losses, reduction)
