"""The wrapper of a model under `sharding_degree`."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.distributed.fleet.meta_parallel.meta_parallel_base import MetaParallelBase


class ShardingParallel(MetaParallelBase):
    """Each rank of a group has other data, and a share of the optimizer's state."""


__getattr__ = attribute_reader(__name__)
