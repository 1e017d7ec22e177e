"""Losses that align labels with time steps, as layers."""

from __future__ import annotations

from oarlock.paddle._core.arguments import Name
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.functional._sequence import ctc_loss, rnnt_loss
from oarlock.paddle.nn.layer.layers import Layer

__all__ = ["CTCLoss", "RNNTLoss"]


class CTCLoss(Layer):
    """Connectionist temporal classification: minus the log-probability of all alignments with the labels.

    - `log_probs`: `[steps, batch, classes]` logits. Despite the name, it applies the softmax itself.
    - `labels`: `[batch, longest]` integers, padded at the end.
    - `input_lengths` and `label_lengths`: `[batch]`, how much of each row counts.

    A sequence with too few steps for its labels has loss 0. "mean" first divides each loss by its number of
    labels. `norm_by_times` divides only the gradients, by the number of steps.
    """

    def __init__(self, blank: int = 0, reduction: str = "mean", zero_infinity: bool = False) -> None:
        super().__init__()
        self.blank, self.reduction, self.zero_infinity = blank, reduction, zero_infinity

    def forward(
        self, log_probs: Tensor, labels: Tensor, input_lengths: Tensor, label_lengths: Tensor,
        norm_by_times: bool = False,
    ) -> Tensor:  # fmt: skip
        settings = self.blank, self.reduction, norm_by_times, self.zero_infinity
        return ctc_loss(log_probs, labels, input_lengths, label_lengths, *settings)


class RNNTLoss(Layer):
    """Applies `rnnt_loss`."""

    def __init__(
        self, blank: int = 0, fastemit_lambda: float = 0.001, reduction: str = "mean", name: Name = None
    ) -> None:
        super().__init__()
        self.blank, self.fastemit_lambda, self.reduction, self.name = blank, fastemit_lambda, reduction, name

    def forward(self, input: Tensor, label: Tensor, input_lengths: Tensor, label_lengths: Tensor) -> Tensor:
        settings = self.blank, self.fastemit_lambda, self.reduction
        return rnnt_loss(input, label, input_lengths, label_lengths, *settings)
