"""Tensor-parallel layers, and their random numbers."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.distributed.fleet.layers.mpu.mp_layers import (
    ColumnParallelLinear,
    ParallelCrossEntropy,
    RowParallelLinear,
    VocabParallelEmbedding,
)
from oarlock.paddle.distributed.fleet.layers.mpu.random import (
    RNGStatesTracker,
    dropout,
    get_rng_state_tracker,
    model_parallel_random_seed,
)

__all__ = [
    "ColumnParallelLinear", "ParallelCrossEntropy", "RNGStatesTracker", "RowParallelLinear",
    "VocabParallelEmbedding", "dropout", "get_rng_state_tracker", "model_parallel_random_seed",
]  # fmt: skip

__getattr__ = attribute_reader(__name__)
