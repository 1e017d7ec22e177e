"""Optimizers, and schedules for their learning rates."""

from oarlock.paddle._missing import attribute_reader
from oarlock.paddle.optimizer import lr
from oarlock.paddle.optimizer.adadelta import Adadelta
from oarlock.paddle.optimizer.adagrad import Adagrad
from oarlock.paddle.optimizer.adam import Adam
from oarlock.paddle.optimizer.adamax import Adamax
from oarlock.paddle.optimizer.adamw import AdamW
from oarlock.paddle.optimizer.lamb import Lamb
from oarlock.paddle.optimizer.momentum import Momentum
from oarlock.paddle.optimizer.optimizer import Optimizer
from oarlock.paddle.optimizer.rmsprop import RMSProp
from oarlock.paddle.optimizer.sgd import SGD

__all__ = [
    "Adadelta", "Adagrad", "Adam", "AdamW", "Adamax", "Lamb", "Momentum", "Optimizer", "RMSProp", "SGD", "lr",
]  # fmt: skip

__getattr__ = attribute_reader(__name__)
