"""Sharding an optimizer's state over a group of one rank, which holds it all."""

from __future__ import annotations

from typing import Any

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.distributed.fleet._strategy import HybridCommunicateGroup
from oarlock.paddle.distributed.fleet._wrapped_optimizer import WrappedOptimizer


class DygraphShardingOptimizer(WrappedOptimizer):
    """Each rank of the sharding group steps some of the parameters."""

    def __init__(self, optimizer: Any, hcg: HybridCommunicateGroup) -> None:
        super().__init__(optimizer, hcg.get_sharding_parallel_group())


class DygraphShardingOptimizerV2(WrappedOptimizer):
    """Each rank of the sharding group steps a slice of every parameter."""

    def __init__(self, optimizer: Any, hcg: HybridCommunicateGroup) -> None:
        super().__init__(optimizer, hcg.get_sharding_parallel_group())


__getattr__ = attribute_reader(__name__)
