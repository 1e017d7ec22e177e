"""Orders in which to visit a dataset."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

import numpy as np

from oarlock.paddle.io.dataloader._randomness import paddle_random, shuffling_random
from oarlock.paddle.io.dataloader.dataset import _NoLengthError

_T = TypeVar("_T")


class Sampler(Generic[_T]):
    """Yields indices. A subclass defines `__iter__`, and `__len__` if it can."""

    def __init__(self, data_source: Any = None) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[_T]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")

    def __len__(self) -> int:
        raise _NoLengthError(f"{type(self).__name__} does not define __len__")


class SequenceSampler(Sampler[int]):
    """Every index, in order."""

    def __init__(self, data_source: Sized) -> None:
        super().__init__(data_source)

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """`num_samples` random indices, by default as many as there are; or the next that `generator` yields."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Iterable[int] | None = None,
    ) -> None:
        super().__init__(data_source)
        self.replacement, self._num_samples, self.generator = replacement, num_samples, generator
        _check_count("RandomSampler", self.num_samples, len(data_source), replacement)

    @property
    def num_samples(self) -> int:
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        if self.generator is not None:
            return itertools.islice(self.generator, len(self))
        return map(int, shuffling_random().choice(len(self.data_source), len(self), self.replacement))

    def __len__(self) -> int:
        return self.num_samples


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, each drawn in proportion to its weight."""

    def __init__(self, weights: Any, num_samples: int, replacement: bool = True) -> None:
        self.weights = np.asarray(weights, np.float64)
        if self.weights.ndim != 1 or not (np.isfinite(self.weights) & (self.weights >= 0)).all():
            raise ValueError(
                "WeightedRandomSampler: weights must be a flat list of finite numbers, none negative"
            )
        _check_count("WeightedRandomSampler", num_samples, int(np.count_nonzero(self.weights)), replacement)
        self.num_samples, self.replacement = num_samples, replacement

    def __iter__(self) -> Iterator[int]:
        chances = self.weights / self.weights.sum()
        return map(int, shuffling_random().choice(len(chances), len(self), self.replacement, chances))

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given indices, in an order that follows `paddle.seed`."""

    def __init__(self, indices: Sequence[int]) -> None:
        if len(indices) == 0:
            raise ValueError("SubsetRandomSampler: there are no indices")
        self.indices = indices

    def __iter__(self) -> Iterator[int]:
        return (self.indices[n] for n in paddle_random().permutation(len(self)).tolist())

    def __len__(self) -> int:
        return len(self.indices)


def _check_count(name: str, count: int, available: int, replacement: bool) -> None:
    if count < 1 or available < (1 if replacement else count):
        manner = "with" if replacement else "without"
        raise ValueError(f"{name}: cannot draw {count} of {available} samples {manner} replacement")
