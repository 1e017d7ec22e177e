"""Data parallelism in which each rank keeps a share of the optimizer's state, gradients and parameters."""

from oarlock.paddle._core.missing import attribute_reader

__all__ = ["group_sharded_parallel", "save_group_sharded_model"]
__getattr__ = attribute_reader(__name__, **dict.fromkeys(__all__, "distributed.sharding.group_sharded"))
