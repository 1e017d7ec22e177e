"""The losses that align labels with time steps, and how their primitives are written.

The second result of each operator is the gradient of its first.
"""

from __future__ import annotations

from typing import Any

from oarlock.graph import TensorType, Value
from oarlock.graph.dtypes import int32, int64
from oarlock.ops import alignment, indexing
from oarlock.ops.creation import positions
from oarlock.ops.elementwise import to, where
from oarlock.ops.movement import along, filled, reshape
from oarlock.ops.normalization import log_softmax, softmax
from oarlock.ops.reduction import mean, sum_
from oarlock.paddle._core.call import call, call_many
from oarlock.paddle._opset.emitting import WRITTEN
from oarlock.paddle._opset.schema import f32, i32, operator
from oarlock.paddle._opset.writing_rules import RULES
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn import functional as F
from oarlock.paddle.nn.functional._sequence import transducer_columns


@operator("warpctc(Logits, Label, LogitsLength, LabelLength) -> Loss, WarpCTCGrad")
def warpctc(logits: Tensor, *targets: Tensor, blank: i32 = 0, norm_by_times: bool = False) -> Any:
    def slopes() -> Any:
        shares = call_many(alignment.ctc, logits, *(x.astype(int64) for x in targets), blank=blank)[1]
        return shares - F.softmax(logits) * shares.sum(2, keepdim=True)

    labels, steps, counts = targets
    return F.ctc_loss(logits, labels, steps, counts, blank, "none", norm_by_times)[:, None], slopes


@operator("warprnnt(input, label, input_lengths, label_lengths) -> loss, warprnntgrad")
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


def _both(kind: str, loss: TensorType, scores: Value, *targets: Value, **attrs: Any) -> list[Value]:
    return WRITTEN.results(
        scores, *targets, _kind=kind, _layout=("one",) * 4, _types=(loss, scores.type), **attrs
    )


def _write_ctc(
    out: TensorType, scores: Value, labels: Value, steps: Value, counts: Value, *, blank: int
) -> Any:
    """The file's operator normalises the scores, which has to be undone."""
    column = TensorType(out.dtype, (*out.shape, 1))
    loss, slopes = _both("warpctc", column, scores, to(labels, int32), steps, counts, blank=blank)
    inside = positions(scores, 0) < along(steps, 1, 3)
    offsets = where(inside, mean(scores - log_softmax(scores, axis=2), axis=(2,), keepdim=True), 0)
    loss = reshape(loss, shape=out.shape) - sum_(offsets, axis=(0, 2), keepdim=False)
    return [loss, where(inside, slopes - softmax(scores, axis=2), 0)]


def _write_transducer(out: TensorType, scores: Value, *lengths: Value, fastemit: float) -> Any:
    labels = filled(1, int32, (scores.shape[0], scores.shape[2] - 1))
    return _both("warprnnt", out, scores, labels, *(to(x, int32) for x in lengths), fastemit_lambda=fastemit)


RULES.update({alignment.ctc: _write_ctc, alignment.transducer: _write_transducer})
