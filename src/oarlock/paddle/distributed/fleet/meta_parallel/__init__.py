"""What a model for tensor or pipeline parallelism is written with."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.distributed.fleet.meta_parallel import parallel_layers

_PIPELINES = [
    "NoPipelineParallel", "PipelineDatasetPreprocessor", "PipelineParallel", "PipelineParallelWithInterleave",
    "PipelineParallelWithInterleaveFthenB",
]  # fmt: skip

__all__ = [*_PIPELINES, *parallel_layers.__all__]
__getattr__ = attribute_reader(
    __name__,
    MetaParallelBase="distributed.fleet.meta_parallel.meta_parallel_base",
    SegmentParallel="distributed.fleet.meta_parallel.segment_parallel",
    ShardingParallel="distributed.fleet.meta_parallel.sharding_parallel",
    TensorParallel="distributed.fleet.meta_parallel.tensor_parallel",
    **dict.fromkeys(_PIPELINES, "distributed.fleet.meta_parallel.pipeline_parallel"),
    **dict.fromkeys(parallel_layers.__all__, "distributed.fleet.meta_parallel.parallel_layers"),
)
