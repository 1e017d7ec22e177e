"""The losses that align labels with time steps.

The second result of each operator is the gradient of its first.
"""

from __future__ import annotations

from typing import Any

from oarlock.graph.dtypes import int64
from oarlock.ops import alignment, indexing
from oarlock.paddle._core.call import call, call_many
from oarlock.paddle._opset.ragged import counts_of, padded, sequences_of
from oarlock.paddle._opset.schema import f32, i32, operator
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn import functional as F
from oarlock.paddle.nn.functional._sequence import transducer_columns


@operator()
def warpctc(logits: Tensor, *targets: Any, blank: i32 = 0, norm_by_times: bool = False) -> Any:
    if targets[1] is None:  # both are ragged
        lengths = (counts_of(x) for x in (logits, targets[0]))
        logits, targets = (
            padded(sequences_of(logits)).swapaxes(0, 1),
            (padded(sequences_of(targets[0]))[..., 0], *lengths),
        )

    def slopes() -> Any:
        shares = call_many(alignment.ctc, logits, *(x.astype(int64) for x in targets), blank=blank)[1]
        return shares - F.softmax(logits) * shares.sum(2, keepdim=True)

    labels, steps, counts = targets
    return F.ctc_loss(logits, labels, steps, counts, blank, "none", norm_by_times)[:, None], slopes


@operator()
def warprnnt(
    scores: Tensor, labels: Tensor, *lengths: Tensor, blank: i32 = 0, fastemit_lambda: f32 = 0.0
) -> Any:
    def slopes() -> Any:
        columns = transducer_columns(scores, labels, blank)
        used = call(indexing.take_along_axis, scores, columns, axis=3)
        found = call_many(
            alignment.transducer, used, *(x.astype(int64) for x in lengths), fastemit=fastemit_lambda
        )
        blank_slopes = scores.new_zeros(scores.shape)
        return call(indexing.put_along_axis, blank_slopes, columns, found[1], axis=3, accumulate=True)

    steps, counts = lengths
    return F.rnnt_loss(scores, labels, steps, counts, blank, fastemit_lambda, "none"), slopes
