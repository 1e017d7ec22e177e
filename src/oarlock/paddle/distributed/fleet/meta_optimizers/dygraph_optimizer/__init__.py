"""The optimizers of hybrid parallelism, on one rank."""

from oarlock.paddle._core.missing import attribute_reader

__getattr__ = attribute_reader(
    __name__,
    DygraphShardingOptimizer="distributed.fleet.meta_optimizers.dygraph_optimizer.dygraph_sharding_optimizer",
    HybridParallelOptimizer="distributed.fleet.meta_optimizers.dygraph_optimizer.hybrid_parallel_optimizer",
)
