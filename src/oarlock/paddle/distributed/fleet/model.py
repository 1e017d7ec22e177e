"""The wrapper that a model gets for the job's kinds of parallelism."""

from __future__ import annotations

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.distributed import fleet
from oarlock.paddle.distributed.fleet import meta_parallel
from oarlock.paddle.distributed.fleet.base.topology import ParallelMode
from oarlock.paddle.distributed.parallel import DataParallel
from oarlock.paddle.nn.layer.layers import Layer

_WRAPPERS = {
    ParallelMode.TENSOR_PARALLEL: meta_parallel.TensorParallel,
    ParallelMode.SEGMENT_PARALLEL: meta_parallel.SegmentParallel,
    ParallelMode.SHARDING_PARALLEL: meta_parallel.ShardingParallel,
}


def distributed_model(model: Layer) -> Layer:
    """The model in the wrapper that the job's strategy needs. A `PipelineLayer` gains `train_batch`."""
    if not hasattr(fleet.fleet, "_hcg"):
        raise RuntimeError("distributed_model: call fleet.init first")
    groups, strategy = fleet.fleet._hcg, fleet.fleet._user_defined_strategy
    mode = groups.get_parallel_mode()
    wrapped: Layer
    if mode == ParallelMode.PIPELINE_PARALLEL:
        if not isinstance(model, meta_parallel.PipelineLayer):
            raise TypeError(f"distributed_model: pp_degree needs a PipelineLayer, not {type(model).__name__}")
        wrapped = meta_parallel.PipelineParallel(model, groups, strategy)
    elif isinstance(model, meta_parallel.PipelineLayer):
        wrapped = meta_parallel.NoPipelineParallel(model, strategy, groups)
    elif mode in _WRAPPERS:
        wrapped = _WRAPPERS[mode](model, groups, strategy=strategy)
    elif groups.nranks > 1:
        wrapped = DataParallel(model, comm_buffer_size=strategy.fuse_grad_size_in_MB)
    else:
        wrapped = model
    return wrapped


__getattr__ = attribute_reader(__name__, PipelineParallel="distributed.fleet.meta_parallel")
