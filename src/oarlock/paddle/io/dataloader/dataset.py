"""Datasets, and ways to combine and divide them."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from oarlock.paddle.io.dataloader._randomness import paddle_random

_T = TypeVar("_T")


class _NoLengthError(TypeError, ValueError, RuntimeError):
    """`list` and progress bars pass over a `TypeError` from `len`; Paddle raises the other two."""


class Dataset(Generic[_T]):
    """Samples by index. A subclass defines `__getitem__` and `__len__`."""

    def __getitem__(self, idx: int) -> _T:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")


class IterableDataset(Dataset[_T]):
    """A stream of samples. A subclass defines `__iter__`; each of a loader's workers runs its own copy."""

    def __iter__(self) -> Iterator[_T]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")

    def __getitem__(self, idx: int) -> _T:
        raise RuntimeError(f"{type(self).__name__} is an IterableDataset, which cannot be indexed")

    def __len__(self) -> int:
        raise _NoLengthError(f"{type(self).__name__} is an IterableDataset, which has no length")


def _indexable(name: str, datasets: Iterable[Any]) -> list[Any]:
    found = list(datasets)
    if not found or any(isinstance(dataset, IterableDataset) for dataset in found):
        raise ValueError(f"{name}: needs at least one dataset, and none may be an IterableDataset")
    return found


def _require_equal_lengths(name: str, parts: Sequence[Any]) -> None:
    lengths = [len(part) for part in parts]
    if len(set(lengths)) != 1:
        raise ValueError(f"{name}: the parts must have one length, not {lengths}")


class TensorDataset(Dataset[tuple[Any, ...]]):
    """Sample `n` is row `n` of each of the tensors."""

    def __init__(self, tensors: Sequence[Any]) -> None:
        _require_equal_lengths("TensorDataset", tensors)
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Any, ...]:
        return tuple(tensor[index] for tensor in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])


class ComposeDataset(Dataset[tuple[Any, ...]]):
    """Sample `n` joins the fields of sample `n` of each dataset."""

    def __init__(self, datasets: Iterable[Dataset[Any]]) -> None:
        self.datasets = _indexable("ComposeDataset", datasets)
        _require_equal_lengths("ComposeDataset", self.datasets)

    def __getitem__(self, idx: int) -> tuple[Any, ...]:
        samples = [dataset[idx] for dataset in self.datasets]
        return tuple(field for x in samples for field in (x if isinstance(x, list | tuple) else [x]))

    def __len__(self) -> int:
        return len(self.datasets[0])


class ChainDataset(IterableDataset[Any]):
    """One stream after another."""

    def __init__(self, datasets: Iterable[IterableDataset[Any]]) -> None:
        self.datasets = list(datasets)
        if not self.datasets or not all(isinstance(dataset, IterableDataset) for dataset in self.datasets):
            raise ValueError("ChainDataset: needs at least one dataset, and each must be an IterableDataset")

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(self.datasets)


class ConcatDataset(Dataset[Any]):
    """One indexed dataset after another."""

    def __init__(self, datasets: Iterable[Dataset[Any]]) -> None:
        self.datasets = _indexable("ConcatDataset", datasets)
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __getitem__(self, idx: int) -> Any:
        if not -len(self) <= idx < len(self):
            raise IndexError(f"ConcatDataset: index {idx} is outside its {len(self)} samples")
        idx %= len(self)
        part = bisect.bisect_right(self.cumulative_sizes, idx)
        return self.datasets[part][idx - self.cumulative_sizes[part - 1] if part else idx]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class Subset(Dataset[_T]):
    """The samples of a dataset at `indices`."""

    def __init__(self, dataset: Dataset[_T], indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, idx: int) -> _T:
        return self.dataset[self.indices[idx]]

    def __len__(self) -> int:
        return len(self.indices)


def random_split(dataset: Dataset[_T], lengths: Sequence[float], generator: None = None) -> list[Subset[_T]]:
    """Disjoint random subsets with these lengths, or these fractions if they sum to 1.

    Follows `paddle.seed`.
    """
    if generator is not None:
        raise NotImplementedError("random_split: a generator cannot be given; use paddle.seed")
    total, counts = len(dataset), [int(length) for length in lengths]
    if math.isclose(sum(lengths), 1):
        counts = [math.floor(total * fraction) for fraction in lengths]
        for n in range(total - sum(counts)):
            counts[n % len(counts)] += 1
    if sum(counts) != total or any(length < 0 for length in lengths):
        raise ValueError(f"random_split: lengths {list(lengths)} do not divide up {total} samples")
    order = paddle_random().permutation(total).tolist()
    return [
        Subset(dataset, order[end - count : end]) for count, end in zip(counts, itertools.accumulate(counts))
    ]
