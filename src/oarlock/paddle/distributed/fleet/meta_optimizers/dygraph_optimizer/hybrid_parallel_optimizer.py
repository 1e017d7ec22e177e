"""The optimizer of a hybrid job, of one rank."""

from __future__ import annotations

from typing import Any

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.distributed.fleet._strategy import DistributedStrategy, HybridCommunicateGroup
from oarlock.paddle.distributed.fleet._wrapped_optimizer import WrappedOptimizer


class HybridParallelOptimizer(WrappedOptimizer):
    """Clips and steps over all the kinds of parallelism that the job has."""

    def __init__(self, optimizer: Any, hcg: HybridCommunicateGroup, strategy: DistributedStrategy) -> None:
        strategy._require_supported()
        super().__init__(optimizer)


__getattr__ = attribute_reader(__name__)
