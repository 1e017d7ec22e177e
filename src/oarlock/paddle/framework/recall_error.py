"""The words by which schedulers know why a job has stopped."""

from __future__ import annotations

from oarlock.paddle._core.missing import attribute_reader

AADIFF_ERROR = "PaddleRecall error(101): AAdiff"
LOSS_NAN_ERROR = "PaddleRecall error(102): LossNan"
SHARDING_PAD_NON_ZERO_ERROR = "PaddleRecall error(103): ShardingPadNonZero"
LOSS_INF_ERROR = "PaddleRecall error(104): LossInf"

__getattr__ = attribute_reader(__name__)
