"""Optimizers, and schedules for their learning rates."""

from oarlock.paddle._missing import attribute_reader
from oarlock.paddle.optimizer import lr
from oarlock.paddle.optimizer.adam import Adam
from oarlock.paddle.optimizer.adamw import AdamW
from oarlock.paddle.optimizer.momentum import Momentum
from oarlock.paddle.optimizer.optimizer import Optimizer
from oarlock.paddle.optimizer.sgd import SGD

__all__ = ["SGD", "Adam", "AdamW", "Momentum", "Optimizer", "lr"]

__getattr__ = attribute_reader(__name__)
