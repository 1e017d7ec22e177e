"""How the ranks of a job are arranged."""

from __future__ import annotations

from oarlock.paddle._core.missing import attribute_reader


class ParallelMode:
    """The kinds of parallelism."""

    DATA_PARALLEL, TENSOR_PARALLEL, PIPELINE_PARALLEL, SHARDING_PARALLEL, SEGMENT_PARALLEL = range(5)


__getattr__ = attribute_reader(
    __name__, CommunicateTopology="distributed.fleet", HybridCommunicateGroup="distributed.fleet"
)
