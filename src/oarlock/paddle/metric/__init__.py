"""Scores of a model's predictions."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.metric.metrics import Accuracy, Auc, Metric, Precision, Recall, accuracy

__all__ = ["Accuracy", "Auc", "Metric", "Precision", "Recall", "accuracy"]

__getattr__ = attribute_reader(__name__)
