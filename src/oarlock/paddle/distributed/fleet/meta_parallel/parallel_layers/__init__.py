"""The layers of tensor and pipeline parallelism."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.distributed.fleet.layers.mpu import (
    ColumnParallelLinear,
    ParallelCrossEntropy,
    RNGStatesTracker,
    RowParallelLinear,
    VocabParallelEmbedding,
    get_rng_state_tracker,
    model_parallel_random_seed,
)
from oarlock.paddle.distributed.fleet.meta_parallel.parallel_layers.pp_layers import (
    LayerDesc,
    LocalSharedLayerDesc,
    PipelineLayer,
    SharedLayerDesc,
)

__all__ = [
    "ColumnParallelLinear", "LayerDesc", "ParallelCrossEntropy", "PipelineLayer", "RNGStatesTracker",
    "RowParallelLinear", "SharedLayerDesc", "VocabParallelEmbedding", "get_rng_state_tracker",
    "LocalSharedLayerDesc", "model_parallel_random_seed",
]  # fmt: skip

__getattr__ = attribute_reader(__name__)
