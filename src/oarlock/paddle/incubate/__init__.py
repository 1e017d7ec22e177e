"""Paddle's experimental names."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._ipu._eager import identity_loss

__all__ = ["identity_loss"]

__getattr__ = attribute_reader(__name__, LookAhead="incubate.optimizer", ModelAverage="incubate.optimizer")
