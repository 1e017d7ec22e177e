"""Optimizers, and schedules for their learning rates."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.optimizer import lr
from oarlock.paddle.optimizer.adadelta import Adadelta
from oarlock.paddle.optimizer.adagrad import Adagrad
from oarlock.paddle.optimizer.adam import Adam
from oarlock.paddle.optimizer.adamax import Adamax
from oarlock.paddle.optimizer.adamw import AdamW
from oarlock.paddle.optimizer.asgd import ASGD
from oarlock.paddle.optimizer.lamb import Lamb
from oarlock.paddle.optimizer.lbfgs import LBFGS
from oarlock.paddle.optimizer.momentum import Momentum
from oarlock.paddle.optimizer.nadam import NAdam
from oarlock.paddle.optimizer.optimizer import Optimizer
from oarlock.paddle.optimizer.radam import RAdam
from oarlock.paddle.optimizer.rmsprop import RMSProp
from oarlock.paddle.optimizer.rprop import Rprop
from oarlock.paddle.optimizer.sgd import SGD

__all__ = [
    "ASGD", "Adadelta", "Adagrad", "Adam", "AdamW", "Adamax", "LBFGS", "Lamb", "Momentum", "NAdam",
    "Optimizer", "RAdam", "RMSProp", "Rprop", "SGD", "lr",
]  # fmt: skip

__getattr__ = attribute_reader(__name__)
