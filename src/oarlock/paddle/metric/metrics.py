"""Scores that gather over batches, and the accuracy of one batch."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oarlock.graph import Array, dtypes
from oarlock.paddle._core.arguments import Name, choice, row_labels, shape_of
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor.attribute import numel
from oarlock.runtime.tensor import views

__all__ = ["Accuracy", "Auc", "Metric", "Precision", "Recall", "accuracy"]


class Metric(abc.ABC):
    """The base of the scores. `Model` passes a batch's outputs and labels through `compute` to `update`."""

    def __init__(self) -> None:  # noqa: B027
        pass

    @abc.abstractmethod
    def reset(self) -> None:
        """Forgets all batches."""

    @abc.abstractmethod
    def update(self, *args: Any, **kwargs: Any) -> Any:
        """Takes in one batch."""

    @abc.abstractmethod
    def accumulate(self) -> Any:
        """The score, or a list of scores, of the batches so far."""

    @abc.abstractmethod
    def name(self) -> Any:
        """The score's name, or a list of names."""

    def compute(self, *args: Any) -> Any:
        """The part of the work that is done on tensors: by default, none."""
        return args


class Accuracy(Metric):
    """The share of samples whose label is among the `k` best guesses, for each `k` of `topk`."""

    total: list[float]
    count: list[int]

    def __init__(self, topk: Sequence[int] = (1,), name: Name = None, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not topk or min(topk) < 1:
            raise ValueError(f"Accuracy: topk must hold positive integers, not {topk}")
        self.topk, self.maxk, stem = topk, max(topk), name or "acc"
        self._name = [stem] if self.maxk == 1 else [f"{stem}_top{k}" for k in topk]
        self.reset()

    def compute(self, pred: Tensor, label: Tensor, *args: Any) -> Tensor:
        """1 where a guess is right, with the best guess first. Labels are classes or one-hot rows."""
        *samples, classes = shape_of("Accuracy", pred)
        if len(shape_of("Accuracy", label)) == len(samples):
            label = label.unsqueeze(-1)
        elif label._shape[-1] != 1:
            label = label.argmax(-1, keepdim=True)
        if label.shape[:-1] != samples:
            raise ValueError(f"Accuracy: labels {list(label.shape)} do not fit scores {list(pred.shape)}")
        guesses = pred.detach().topk(min(self.maxk, classes))[1]
        return (guesses == label.astype(guesses.dtype)).astype(dtypes.float32)  # type: ignore[no-any-return]

    def update(self, correct: Tensor | ArrayLike, *args: Any) -> Any:
        """Takes in a result of `compute`, and gives that batch's score."""
        hits = np.asarray(correct, np.float64)
        count, totals = hits[..., 0].size, [hits[..., :k].sum() for k in self.topk]
        self.total = [before + more for before, more in zip(self.total, totals)]
        self.count = [before + count for before in self.count]
        return _shares(totals, [count] * len(totals))

    def reset(self) -> None:
        self.total = [0.0] * len(self.topk)
        self.count = [0] * len(self.topk)

    def accumulate(self) -> Any:
        return _shares(self.total, self.count)

    def name(self) -> list[str]:
        return self._name


def _share(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


def _shares(parts: Sequence[float], wholes: Sequence[int]) -> Any:
    found = list(map(_share, parts, wholes))
    return found[0] if len(found) == 1 else found


class _Binary(Metric):
    def __init__(self, name: str, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._name = name
        self.reset()

    def name(self) -> str:
        return self._name

    def _columns(self, preds: Tensor | ArrayLike, labels: Tensor | ArrayLike) -> list[Array]:
        scores, truths = np.asarray(preds, np.float64).ravel(), np.asarray(labels).ravel()
        if scores.size != truths.size:
            raise ValueError(f"{type(self).__name__}: {scores.size} scores for {truths.size} labels")
        return [scores, truths]


class Precision(_Binary):
    """Of the samples that score 0.5 or more, the share whose label is 1."""

    def __init__(self, name: str = "precision", *args: Any, **kwargs: Any) -> None:
        super().__init__(name, *args, **kwargs)

    def update(self, preds: Tensor | ArrayLike, labels: Tensor | ArrayLike) -> None:
        scores, truths = self._columns(preds, labels)
        right = truths[np.floor(scores + 0.5) == 1] == 1
        self.tp += int(right.sum())
        self.fp += int((~right).sum())

    def reset(self) -> None:
        self.tp: int = 0
        self.fp: int = 0

    def accumulate(self) -> float:
        return _share(self.tp, self.tp + self.fp)


class Recall(_Binary):
    """Of the samples whose label is 1, the share that score more than 0.5."""

    def __init__(self, name: str = "recall", *args: Any, **kwargs: Any) -> None:
        super().__init__(name, *args, **kwargs)

    def update(self, preds: Tensor | ArrayLike, labels: Tensor | ArrayLike) -> None:
        scores, truths = self._columns(preds, labels)
        found = np.rint(scores[truths == 1]) == 1
        self.tp += int(found.sum())
        self.fn += int((~found).sum())

    def reset(self) -> None:
        self.tp: int = 0
        self.fn: int = 0

    def accumulate(self) -> float:
        return _share(self.tp, self.tp + self.fn)


class Auc(_Binary):
    """The area under the ROC or the precision-recall curve, with scores sorted into `num_thresholds` bins."""

    def __init__(
        self, curve: str = "ROC", num_thresholds: int = 4095, name: str = "auc", *args: Any, **kwargs: Any
    ) -> None:
        choice("Auc", "curve", curve, ("ROC", "PR"))
        self._curve, self._num_thresholds = curve, num_thresholds
        super().__init__(name, *args, **kwargs)

    def update(self, preds: Tensor | ArrayLike, labels: Tensor | ArrayLike) -> None:
        """Column 1 of `preds` is the probability that the label is 1."""
        table = np.asarray(preds)
        if table.ndim != 2 or table.shape[1] < 2:
            raise ValueError(f"Auc: preds needs a column for each of two classes, not shape {table.shape}")
        # In the scores' own dtype, whose rounding decides the bin of a score such as 0.7.
        places, truths = self._columns(table[:, 1] * self._num_thresholds, labels)
        if not ((places > -1) & (places < self._num_thresholds + 1)).all():
            raise ValueError("Auc: preds must be probabilities, between 0 and 1")
        np.add.at(self._stat_pos, places[truths != 0].astype(int), 1)
        np.add.at(self._stat_neg, places[truths == 0].astype(int), 1)

    def reset(self) -> None:
        self._stat_pos, self._stat_neg = np.zeros((2, self._num_thresholds + 1))

    def accumulate(self) -> float:
        used = (self._stat_pos + self._stat_neg > 0)[::-1]
        hits, alarms = (np.cumsum([0, *x[::-1][used]]) for x in (self._stat_pos, self._stat_neg))
        if self._curve == "ROC":
            x, y, whole = alarms, hits, hits[-1] * alarms[-1]
        else:
            x, y, whole = hits, np.r_[1, hits[1:] / (hits + alarms)[1:]], hits[-1]
        return _share(self.trapezoid_area(x[1:], x[:-1], y[1:], y[:-1]).sum(), whole)

    @staticmethod
    def trapezoid_area(x1: Any, x2: Any, y1: Any, y2: Any) -> Any:
        """The area under the line between two points."""
        return abs(x1 - x2) * (y1 + y2) / 2


def accuracy(
    input: Tensor,
    label: Tensor,
    k: int = 1,
    correct: Tensor | None = None,
    total: Tensor | None = None,
    name: Name = None,
) -> Tensor:
    """The share of rows whose label is among their `k` best. `correct` and `total` receive the counts."""
    label = row_labels("accuracy", input, label)
    share, *counts = scored(input.detach().topk(k)[1], label)
    for target, count in zip((correct, total), counts):
        if target is not None:
            views.reset(target, count, "accuracy")
    return share


def scored(guesses: Tensor, label: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The share of rows with a right guess, their number, and the number of rows."""
    hits = (guesses == label.reshape([-1, 1])).any(1)
    correct, total = hits.sum(dtype=dtypes.int32), numel(hits).astype(dtypes.int32)
    return correct / total.clip(1), correct, total
