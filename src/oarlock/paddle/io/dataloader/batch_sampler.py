"""Samplers that yield a list of indices for each batch."""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from oarlock.distributed import job
from oarlock.paddle.io.dataloader.dataset import IterableDataset
from oarlock.paddle.io.dataloader.sampler import RandomSampler, Sampler, SequenceSampler


def _check_batch_size(name: str, size: Any) -> int:
    if not isinstance(size, numbers.Integral) or int(size) < 1:
        raise ValueError(f"{name}: batch_size must be a positive integer, not {size!r}")
    return int(size)


def _batched(items: Iterable[Any], size: int, drop_last: bool) -> Iterator[list[Any]]:
    iterator = iter(items)
    while len(batch := list(itertools.islice(iterator, size))) == size:
        yield batch
    if batch and not drop_last:
        yield batch


def _batch_count(samples: int, size: int, drop_last: bool) -> int:
    return samples // size if drop_last else -(-samples // size)


class BatchSampler(Sampler[list[int]]):
    """Lists of `batch_size` indices, for `DataLoader`'s `batch_sampler`.

    Give either a `dataset`, whose indices come in order or with `shuffle` at random, or a `sampler` that
    yields them. `drop_last` leaves out a last batch that is short.

    >>> list(paddle.io.BatchSampler(range(5), batch_size=2))
    [[0, 1], [2, 3], [4]]
    """

    _acc_steps = 1  # batches in a step, which trainers' subclasses read

    def __init__(
        self,
        dataset: Any = None,
        sampler: Any = None,
        shuffle: bool = False,
        batch_size: int = 1,
        drop_last: bool = False,
    ) -> None:
        if (dataset is None) == (sampler is None):
            raise ValueError("BatchSampler: give either dataset or sampler")
        if isinstance(dataset, IterableDataset):
            raise ValueError("BatchSampler: an IterableDataset has no indices")
        if sampler is None:
            sampler = RandomSampler(dataset) if shuffle else SequenceSampler(dataset)
        elif shuffle:
            raise ValueError("BatchSampler: shuffle cannot be used with a sampler, which sets the order")
        self.sampler, self.shuffle, self.drop_last = sampler, shuffle, drop_last
        self.batch_size = _check_batch_size("BatchSampler", batch_size)

    def __iter__(self) -> Iterator[list[int]]:
        return _batched(self.sampler, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return _batch_count(len(self.sampler), self.batch_size, self.drop_last)


class DistributedBatchSampler(BatchSampler):
    """One rank's share of the batches. Early samples are repeated so that all shares are equal.

    `batch_size` is for one rank. `num_replicas` and `rank` default to the job's. The shuffled order depends
    on the epoch alone, which advances with each pass, and which `set_epoch` sets.

    >>> [list(paddle.io.DistributedBatchSampler(range(5), 2, num_replicas=2, rank=n)) for n in (0, 1)]
    [[[0, 1], [4]], [[2, 3], [0]]]
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = False,
        drop_last: bool = False,
    ) -> None:
        self.dataset, self.shuffle, self.drop_last, self.epoch = dataset, shuffle, drop_last, 0
        self.batch_size = _check_batch_size("DistributedBatchSampler", batch_size)
        self.nranks = job.size() if num_replicas is None else num_replicas
        self.local_rank = job.rank() if rank is None else rank
        if not 0 <= self.local_rank < self.nranks:
            raise ValueError(
                f"DistributedBatchSampler: there is no rank {self.local_rank} among {self.nranks}"
            )
        self.num_samples = -(-len(dataset) // self.nranks)
        self.total_size = self.num_samples * self.nranks

    def set_epoch(self, epoch: int) -> None:
        """Chooses the shuffled order of the next pass."""
        self.epoch = epoch

    def __iter__(self) -> Iterator[list[int]]:
        order = np.resize(np.arange(len(self.dataset)), self.total_size)
        if self.shuffle:
            np.random.RandomState(self.epoch).shuffle(order)
            self.epoch += 1
        for joint in _batched(order.tolist(), self.batch_size * self.nranks, self.drop_last):
            share = len(joint) // self.nranks
            yield joint[self.local_rank * share : (self.local_rank + 1) * share]

    def __len__(self) -> int:
        return _batch_count(self.num_samples, self.batch_size, self.drop_last)
