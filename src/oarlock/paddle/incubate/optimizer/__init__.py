"""Optimizers that average the weights which another one finds."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.incubate.optimizer.lookahead import LookAhead
from oarlock.paddle.incubate.optimizer.modelaverage import ModelAverage
from oarlock.paddle.optimizer import LBFGS

__all__ = ["LBFGS", "LookAhead", "ModelAverage"]

__getattr__ = attribute_reader(__name__)
