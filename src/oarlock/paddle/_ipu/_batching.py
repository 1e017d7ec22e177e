"""How one run's feeds are cut into micro-batches, and its fetches put together again."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from oarlock.graph import Array, TensorType, dtypes
from oarlock.paddle._tensor import Tensor

_FACTORS = {
    "accumulation_factor": "enable_gradient_accumulation",
    "replicated_graph_count": "enable_replicated_graphs",
}


class Batching(NamedTuple):
    batches: int
    accumulation: int
    replicas: int
    prefix: tuple[int, ...]  # the axes in front of each fetch

    @staticmethod
    def of(options: Mapping[str, Any]) -> Batching:
        for name in ("micro_batch_size", "batches_per_step", *_FACTORS):
            if options[name] < 1:
                raise ValueError(f"{name} must be at least 1")
        for name, flag in _FACTORS.items():
            if options[name] > 1 and not options[flag]:
                raise ValueError(f"{name} is {options[name]}, but {flag} is off")
        if options["enable_gradient_accumulation"] and not options["is_training"]:
            raise ValueError("Gradient Accumulation only available when training, and is_training is off")
        batches = options["batches_per_step"]
        prefix = [batches] * (batches > 1) + [
            options[name] for name, flag in _FACTORS.items() if options[flag]
        ]
        return Batching(
            batches, options["accumulation_factor"], options["replicated_graph_count"], tuple(prefix)
        )

    @property
    def total(self) -> int:
        return math.prod(self.prefix)

    def cut(self, name: str, given: Any, type: TensorType, accepted: Sequence[dtypes.DType]) -> Array:
        """The feed with an axis for the micro-batches in front. Only its number of elements matters."""
        if isinstance(given, Tensor) or hasattr(given, "__array__"):
            array = dtypes.from_bits(np.asarray(given))
        else:
            array = np.asarray(given, accepted[0].numpy)
        if dtypes.find(array.dtype) not in accepted:
            wanted = " or ".join(dtype.name for dtype in accepted)
            raise ValueError(f"the input {name!r} must be {wanted}, but it is {array.dtype}")
        if array.size != self.total * type.size:
            raise ValueError(
                f"Unexpected number of input elements: {name!r} has {array.size}, but a run takes"
                f" {self.total} micro-batches of {type}"
            )
        shape: Any = type.shape
        return array.reshape(self.total, *shape)

    def join(self, pieces: Sequence[Array]) -> Array:
        return np.stack(pieces).reshape((*self.prefix, *pieces[0].shape))

    def short_rows(self, feeds: Sequence[tuple[Any, TensorType]]) -> int | None:
        """How many rows the feeds have, if that is fewer than a run takes."""
        counts = {(np.shape(given)[:1], type.shape[:1]) for given, type in feeds}
        if all(np.prod(np.shape(given)) >= self.total * type.size for given, type in feeds):
            return None
        if len(counts) > 1 or not all(next(iter(counts))):
            raise ValueError("the inputs of a short batch must all have one number of rows")
        return int(np.shape(feeds[0][0])[0])

    def padded(self, given: Any, type: TensorType) -> Array:
        """The feed, with rows of zeros up to those of a run."""
        array = np.asarray(given) if hasattr(given, "__array__") else np.asarray(given, type.dtype.numpy)
        lacking = max(self.total * int(type.shape[0]) - len(array), 0)
        return np.pad(array, [(0, lacking), *[(0, 0)] * (array.ndim - 1)])

    def trimmed(self, pieces: Sequence[Array], fed: TensorType, rows: int) -> Array:
        """A fetch without the rows that padding added."""
        if pieces[0].shape[:1] != fed.shape[:1]:
            raise ValueError(
                f"a short batch cannot fetch a value of shape {list(pieces[0].shape)}: its first axis is not"
                " the batch's, so it would depend on the padding"
            )
        return np.concatenate(pieces)[:rows]
