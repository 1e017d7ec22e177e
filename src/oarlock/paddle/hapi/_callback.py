"""The base of the callbacks."""

from __future__ import annotations

from typing import Any

Logs = dict[str, Any]


class Callback:
    """Does nothing at each event. `self.model.stop_training = True` ends `fit` after the current epoch.

    After a batch, `logs` holds `step`, `batch_size`, the list `loss`, and each metric so far.
    """

    model: Any = None

    def __init__(self) -> None:
        self.params: dict[str, Any] = {}

    def set_params(self, params: dict[str, Any]) -> None:
        """Receives the run's `epochs`, `steps`, `verbose` and the names of its `metrics`."""
        self.params = params

    def set_model(self, model: Any) -> None:
        """Receives the `Model`."""
        self.model = model

    def on_train_begin(self, logs: Logs | None = None) -> None:
        """Before training."""

    def on_train_end(self, logs: Logs | None = None) -> None:
        """After training."""

    def on_train_batch_begin(self, step: int, logs: Logs | None = None) -> None:
        """Before each batch of training."""

    def on_train_batch_end(self, step: int, logs: Logs | None = None) -> None:
        """After each batch of training."""

    def on_eval_begin(self, logs: Logs | None = None) -> None:
        """Before evaluation."""

    def on_eval_end(self, logs: Logs | None = None) -> None:
        """After evaluation."""

    def on_eval_batch_begin(self, step: int, logs: Logs | None = None) -> None:
        """Before each batch of evaluation."""

    def on_eval_batch_end(self, step: int, logs: Logs | None = None) -> None:
        """After each batch of evaluation."""

    def on_predict_begin(self, logs: Logs | None = None) -> None:
        """Before prediction."""

    def on_predict_end(self, logs: Logs | None = None) -> None:
        """After prediction."""

    def on_predict_batch_begin(self, step: int, logs: Logs | None = None) -> None:
        """Before each batch of prediction."""

    def on_predict_batch_end(self, step: int, logs: Logs | None = None) -> None:
        """After each batch of prediction."""

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        """Before each pass over the training data."""

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        """After each pass over the training data, and before its evaluation."""


def first_number(value: Any) -> Any:
    """The loss is logged as a list, whose first member stands for it."""
    return value[0] if isinstance(value, list | tuple) else value
