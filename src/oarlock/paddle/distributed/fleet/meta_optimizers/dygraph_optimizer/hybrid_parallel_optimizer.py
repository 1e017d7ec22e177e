"""The optimizer of a hybrid job."""

from __future__ import annotations

from typing import Any

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.distributed.fleet._strategy import DistributedStrategy
from oarlock.paddle.distributed.fleet._wrapped_optimizer import WrappedOptimizer
from oarlock.paddle.distributed.fleet.base.topology import HybridCommunicateGroup, ParallelMode
from oarlock.paddle.distributed.fleet.meta_optimizers.dygraph_optimizer import dygraph_sharding_optimizer
from oarlock.paddle.distributed.fleet.utils.hybrid_parallel_util import fused_allreduce_gradients


class HybridParallelOptimizer(WrappedOptimizer):
    """Combines the gradients of replicas, and then clips and steps as one process would."""

    def __init__(self, optimizer: Any, hcg: HybridCommunicateGroup, strategy: DistributedStrategy) -> None:
        strategy._require_supported()
        shards = hcg.get_sharding_parallel_world_size() > 1
        if shards and strategy.hybrid_configs["sharding_configs"].split_param:
            optimizer = dygraph_sharding_optimizer.DygraphShardingOptimizerV2(optimizer, hcg)
        elif shards:
            optimizer = dygraph_sharding_optimizer.DygraphShardingOptimizer(optimizer, hcg)
        super().__init__(optimizer)
        # `DataParallel` averages by itself.
        averages = hcg.get_parallel_mode() != ParallelMode.DATA_PARALLEL
        vars(self).update(
            _hcg=hcg,
            _strategy=strategy,
            _sharding_enable=shards,
            _dp_enable=averages and hcg.get_data_parallel_world_size() > 1,
            _sep_enable=hcg.get_sep_parallel_world_size() > 1,
        )

    def step(self) -> None:
        """Updates the parameters that this rank holds."""
        if self._sharding_enable:
            self._inner_opt.reduce_gradients(self._parameter_list, self._hcg)
        if self._dp_enable or self._sep_enable:
            fused_allreduce_gradients(self._parameter_list, self._hcg)
        self._inner_opt.step()


__getattr__ = attribute_reader(__name__)
