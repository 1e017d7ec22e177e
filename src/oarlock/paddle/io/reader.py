"""The data loader."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from oarlock.paddle.io.dataloader._fetching import Fetcher
from oarlock.paddle.io.dataloader.batch_sampler import BatchSampler, _check_batch_size
from oarlock.paddle.io.dataloader.dataloader_iter import _DataLoaderIterBase
from oarlock.paddle.io.dataloader.dataset import IterableDataset, _NoLengthError
from oarlock.paddle.io.dataloader.sampler import RandomSampler, SequenceSampler
from oarlock.runtime.tensor import state

USE_PINNED_MEMORY: bool | None = None


def use_pinned_memory(*args: bool) -> bool | None:
    """Gives the flag, or with an argument sets it. It only tunes Paddle's transport."""
    global USE_PINNED_MEMORY
    if not args:
        return USE_PINNED_MEMORY
    (USE_PINNED_MEMORY,) = args
    return None


class DataLoader:
    """Iterates over a dataset in batches, with arrays turned into tensors.

    By default, samples are stacked field by field along a new first axis: tuples give a list of tensors, and
    dicts a dict. Strings stay as a list. `collate_fn(samples)` replaces that, for example to pad.

    - `batch_size=None` gives single samples. `drop_last` leaves out a last batch that is short.
    - `shuffle` draws a new order for each pass.
    - `batch_sampler` yields each batch's indices, in place of those three arguments. An `IterableDataset`
      takes neither it nor `shuffle`.
    - `num_workers` processes each keep `prefetch_factor` batches ready. Their errors, their death, or a wait
      of more than `timeout` seconds raise in the loop. Each first calls `worker_init_fn(its_number)`, and
      `persistent_workers` keeps them between passes.
    - The buffer and shared-memory options only tune Paddle's transport, and change nothing here.

    In static mode, `return_list=False` gives feeds for `Executor.run`, under the names of `feed_list`.

    >>> samples = [(n, n * n) for n in range(3)]
    >>> [(x.tolist(), y.tolist()) for x, y in paddle.io.DataLoader(samples, batch_size=2)]
    [([0, 1], [0, 1]), ([2], [4])]
    """

    def __init__(
        self,
        dataset: Any,
        feed_list: Any = None,
        places: Any = None,
        return_list: bool = True,
        batch_sampler: Any = None,
        batch_size: int | None = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        collate_fn: Callable[[Any], Any] | None = None,
        num_workers: int = 0,
        use_buffer_reader: bool = True,
        reader_buffer_size: int = 2,
        prefetch_factor: int = 2,
        use_shared_memory: bool = True,
        timeout: float = 0,
        worker_init_fn: Callable[[int], Any] | None = None,
        persistent_workers: bool = False,
    ) -> None:
        if isinstance(places, list | tuple) and len(places) > 1:
            raise NotImplementedError("DataLoader: it feeds one place; for several, run several ranks")
        self._feed_names = None
        if not return_list and state.current_program() is not None:
            if not feed_list:
                raise ValueError("DataLoader: return_list=False needs a feed_list")
            self._feed_names = [x.name for x in feed_list]
        limits = (
            ("num_workers", num_workers, 0),
            ("timeout", timeout, 0),
            ("prefetch_factor", prefetch_factor, 1),
        )
        for name, value, least in limits:
            if value < least:
                raise ValueError(f"DataLoader: {name} must be at least {least}, not {value}")
        self._streaming = isinstance(dataset, IterableDataset)
        if self._streaming and (shuffle or batch_sampler is not None):
            raise ValueError("DataLoader: an IterableDataset takes neither shuffle nor batch_sampler")
        if batch_sampler is not None:
            if batch_size not in (1, None) or shuffle or drop_last:
                raise ValueError(
                    "DataLoader: batch_sampler takes the place of batch_size, shuffle and drop_last"
                )
            batch_size = None
        elif batch_size is not None:
            batch_size = _check_batch_size("DataLoader", batch_size)
            if not self._streaming:
                batch_sampler = BatchSampler(dataset, None, shuffle, batch_size, drop_last)
        self.dataset, self.batch_sampler, self.batch_size = dataset, batch_sampler, batch_size
        self.drop_last, self.collate_fn, self._shuffle = drop_last, collate_fn, shuffle
        self.feed_list, self.places, self.return_list = feed_list, places, return_list
        self.num_workers, self.prefetch_factor, self.timeout = num_workers, prefetch_factor, timeout
        self.worker_init_fn, self._persistent_workers = worker_init_fn, persistent_workers
        self.use_buffer_reader, self.use_shared_memory = use_buffer_reader, use_shared_memory
        self.auto_collate_batch = batch_sampler is not None or batch_size is not None
        self._idle_pools: list[Any] = []

    def __len__(self) -> int:
        if self._streaming:
            raise _NoLengthError("DataLoader: an IterableDataset has no length")
        return len(self._indices())

    def __iter__(self) -> Iterator[Any]:
        return _DataLoaderIterBase(self)

    def __call__(self) -> Iterator[Any]:
        return iter(self)

    def _indices(self) -> Any:
        if self.batch_sampler is not None:
            return self.batch_sampler
        return RandomSampler(self.dataset) if self._shuffle else SequenceSampler(self.dataset)

    def _batches(self) -> Iterator[Any]:
        fetcher = Fetcher(self.dataset, self.collate_fn, self.auto_collate_batch)
        if self.num_workers:
            yield from self._from_workers(fetcher)
        elif self._streaming:
            yield from fetcher.stream(self.batch_size or 1, self.drop_last)
        else:
            for indices in self._indices():
                yield fetcher.fetch(indices)

    def _from_workers(self, fetcher: Fetcher) -> Iterator[Any]:
        from oarlock.paddle.io.dataloader._pool import Pool

        settings = self.num_workers, self.worker_init_fn, self.prefetch_factor, self.timeout
        pool = self._idle_pools.pop() if self._idle_pools else Pool(fetcher.for_workers(), *settings)
        try:
            yield from (
                pool.stream(self.batch_size, self.drop_last)
                if self._streaming
                else pool.fetch(self._indices())
            )
            if self._persistent_workers:  # only after a whole pass: otherwise batches are still under way
                self._idle_pools.append(pool)
        finally:
            if pool not in self._idle_pools:
                pool.close()
