"""`Engine`, and what marks a model for it."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.distributed.auto_parallel import _HOMES

__getattr__ = attribute_reader(__name__, **_HOMES)
