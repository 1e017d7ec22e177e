"""The older loaders, which take a generator. Only their iterable form is here."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor.creation import to_tensor
from oarlock.runtime.tensor import state

__all__ = ["DataLoader", "PyReader"]

_Reader = Callable[[], Iterable[Any]]


class PyReader:
    """Gives lists of tensors, or in static mode without `return_list` a list of one feed.

    It reads each batch when that is asked for, so the arguments that tune Paddle's queue have no effect.
    """

    def __init__(
        self, feed_list: Sequence[Tensor] | None = None, capacity: int | None = None,
        use_double_buffer: bool = True, iterable: bool = True, return_list: bool = False,
    ) -> None:  # fmt: skip
        if not iterable:
            raise NotImplementedError("a loader must be iterable: feed its batches to the executor")
        if capacity is None:
            raise ValueError("the loader needs a capacity")
        as_feeds = state.current_program() is not None and not return_list
        if as_feeds and not feed_list:
            raise ValueError("return_list=False needs a feed_list")
        self._names = [x.name for x in feed_list or ()] if as_feeds else None
        self._dtypes = [x.dtype for x in feed_list or ()]
        self._batches: _Reader | None = None

    def set_batch_generator(self, reader: _Reader, places: Any = None) -> PyReader:
        """`reader` yields an array for each field of a batch."""
        if isinstance(places, list | tuple) and len(places) > 1:
            raise NotImplementedError("a loader feeds one place; for several, run several ranks")
        self._batches = reader
        return self

    def set_sample_list_generator(self, reader: _Reader, places: Any = None) -> PyReader:
        """`reader` yields lists of samples."""
        return self.set_batch_generator(lambda: ([*map(np.array, zip(*x))] for x in reader()), places)

    def set_sample_generator(
        self, reader: _Reader, batch_size: int, drop_last: bool = True, places: Any = None
    ) -> PyReader:
        """`reader` yields single samples."""

        def lists() -> Iterator[list[Any]]:
            samples = iter(reader())
            while len(batch := [*itertools.islice(samples, batch_size)]) >= (batch_size if drop_last else 1):
                yield batch

        if batch_size < 1:
            raise ValueError(f"batch_size must be positive, not {batch_size}")
        return self.set_sample_list_generator(lists, places)

    decorate_batch_generator, decorate_sample_generator = set_batch_generator, set_sample_generator
    decorate_sample_list_generator = set_sample_list_generator

    def __iter__(self) -> Iterator[Any]:
        if self._batches is None:
            raise ValueError("the loader has no generator yet")
        for batch in self._batches():
            with state.isolated():
                dtypes = itertools.chain(self._dtypes, itertools.repeat(None))
                tensors = [*map(to_tensor, batch, dtypes)]
            yield tensors if self._names is None else [dict(zip(self._names, tensors, strict=True))]

    __call__ = __iter__


class DataLoader:
    """The older way to make a loader."""

    @staticmethod
    def from_generator(
        feed_list: Sequence[Tensor] | None = None, capacity: int | None = None,
        use_double_buffer: bool = True, iterable: bool = True, return_list: bool = False,
        use_multiprocess: bool = False, drop_last: bool = True,
    ) -> PyReader:  # fmt: skip
        """A `PyReader`. `drop_last` is about batches too few for several places, so it has no effect."""
        return PyReader(feed_list, capacity, use_double_buffer, iterable, return_list)


__getattr__ = attribute_reader(__name__)
