"""What a model for tensor or pipeline parallelism is written with."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.distributed.fleet.meta_parallel import parallel_layers

__all__ = ["NoPipelineParallel", *parallel_layers.__all__]
__getattr__ = attribute_reader(
    __name__,
    NoPipelineParallel="distributed.fleet.meta_parallel.pipeline_parallel",
    **dict.fromkeys(parallel_layers.__all__, "distributed.fleet.meta_parallel.parallel_layers"),
)
