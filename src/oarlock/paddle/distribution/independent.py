"""Batch axes taken as event axes."""

from __future__ import annotations

from typing import Any

from oarlock.paddle._core.arguments import ShapeLike
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distribution._formulas import sum_last
from oarlock.paddle.distribution.distribution import Distribution


class Independent(Distribution):
    """`base`, with that many of its last batch axes counted as one event."""

    def __init__(self, base: Distribution, reinterpreted_batch_rank: int) -> None:
        if not isinstance(base, Distribution):
            raise TypeError(f"Independent: base must be a Distribution, not {type(base).__name__}")
        rank, batch = reinterpreted_batch_rank, base.batch_shape
        if not 0 < rank <= len(batch):
            raise ValueError(f"Independent: cannot take {rank} axes from the batch shape {list(batch)}")
        self._base, self._reinterpreted_batch_rank = base, rank
        super().__init__(batch[:-rank], (*batch[-rank:], *base.event_shape))

    @property
    def mean(self) -> Tensor:
        return self._base.mean

    @property
    def variance(self) -> Tensor:
        return self._base.variance

    def sample(self, shape: ShapeLike = ()) -> Tensor:
        return self._base.sample(shape)

    def rsample(self, shape: ShapeLike = ()) -> Tensor:
        return self._base.rsample(shape)

    def log_prob(self, value: Any) -> Tensor:
        return sum_last(self._base.log_prob(value), self._reinterpreted_batch_rank)

    def entropy(self) -> Tensor:
        return sum_last(self._base.entropy(), self._reinterpreted_batch_rank)
