"""Objects that `Model` calls as it trains, evaluates and predicts."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.hapi.callbacks import *  # noqa: F403
from oarlock.paddle.hapi.callbacks import __all__ as __all__

__getattr__ = attribute_reader(__name__)
