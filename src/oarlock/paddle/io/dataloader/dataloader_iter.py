"""One pass of a loader."""

from __future__ import annotations

from typing import Any

from oarlock.paddle._place import at
from oarlock.paddle.io.dataloader._fetching import with_tensors


class _DataLoaderIterBase:
    """An iterator with a length, for progress bars."""

    def __init__(self, loader: Any) -> None:
        self._loader, self._batches = loader, loader._batches()
        self._dataset, self._batch_sampler = loader.dataset, loader.batch_sampler

    def __iter__(self) -> _DataLoaderIterBase:
        return self

    def __next__(self) -> Any:
        batch, places = next(self._batches), self._loader.places
        with at(places[0] if isinstance(places, list | tuple) else places):
            batch = with_tensors(batch)
        if (names := self._loader._feed_names) is None:
            return batch
        fields = batch if isinstance(batch, list) else [batch]
        if len(fields) != len(names):
            raise ValueError(f"DataLoader: a batch has {len(fields)} fields, for the feed_list {names}")
        return [dict(zip(names, fields))]  # a feed for each place

    def __len__(self) -> int:
        return len(self._loader)
