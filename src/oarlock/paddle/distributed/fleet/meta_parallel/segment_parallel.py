"""The wrapper of a model under `sep_degree`."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.distributed.fleet.meta_parallel.meta_parallel_base import MetaParallelBase


class SegmentParallel(MetaParallelBase):
    """Each rank of a group has a segment of each sequence, and their gradients are summed."""


__getattr__ = attribute_reader(__name__)
