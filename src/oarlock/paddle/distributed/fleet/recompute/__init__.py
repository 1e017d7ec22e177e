"""Trading compute for memory."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.distributed.fleet.recompute.recompute import recompute, recompute_sequential

__all__ = ["recompute", "recompute_sequential"]

__getattr__ = attribute_reader(__name__)
