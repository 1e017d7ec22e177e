"""Reads batches from a dataset, in whichever process."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oarlock.paddle._core.host_arrays import tensor_if_possible
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.io.dataloader.batch_sampler import _batched
from oarlock.paddle.io.dataloader.collate import default_collate_fn
from oarlock.paddle.io.dataloader.dataset import TensorDataset
from oarlock.runtime.tensor import state


@dataclass
class Fetcher:
    dataset: Any
    collate: Callable[[Any], Any] | None
    batched: bool

    @state.preparing_data()
    def fetch(self, indices: Any) -> Any:
        """The batch at these indices, or without batching the sample at this one."""
        if not self.batched:
            return self._collated(self.dataset[indices])
        if self.collate is None and _is_table(self.dataset):
            return self.dataset[list(indices)]  # one gather a field, not one slice a sample
        return self._collated([_finished(self.dataset[index]) for index in indices])

    def stream(self, batch_size: int, drop_last: bool) -> Iterator[Any]:
        """One pass over an `IterableDataset`."""
        with state.preparing_data():
            samples: Iterable[Any] = map(_finished, self.dataset)
        batches = map(self._collated, _batched(samples, batch_size, drop_last) if self.batched else samples)
        while True:
            with state.preparing_data():
                taken = list(itertools.islice(batches, 1))
            if not taken:
                return
            yield taken.pop()

    def for_workers(self) -> Fetcher:
        """Workers have only the CPU."""
        if not _is_table(self.dataset):
            return self
        return replace(self, dataset=TensorDataset([x.cpu() for x in self.dataset.tensors]))

    def _collated(self, samples: Any) -> Any:
        if self.collate is not None:
            return self.collate(samples)
        return default_collate_fn(samples) if self.batched else samples


def _finished(sample: Any) -> Any:
    """A sample's work runs alone, since a whole batch of random choices would never come again."""
    state.synchronize()
    return sample


def _is_table(dataset: Any) -> bool:
    return type(dataset) is TensorDataset and all(isinstance(x, Tensor) for x in dataset.tensors)


def _mapped(batch: Any, kind: type, convert: Callable[[Any], Any]) -> Any:
    if isinstance(batch, kind):
        return convert(batch)
    if isinstance(batch, Mapping):
        return {key: _mapped(field, kind, convert) for key, field in batch.items()}
    return [_mapped(field, kind, convert) for field in batch] if isinstance(batch, list | tuple) else batch


def with_tensors(batch: Any) -> Any:
    return _mapped(batch, np.ndarray, tensor_if_possible)


def with_arrays(batch: Any) -> Any:
    return _mapped(batch, Tensor, Tensor.numpy)
