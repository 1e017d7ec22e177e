"""The distribution of a function of a sample."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.paddle._core.arguments import ShapeLike
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distribution._transform import ChainTransform, Transform, event_log_det
from oarlock.paddle.distribution.distribution import Distribution
from oarlock.paddle.distribution.independent import Independent


class TransformedDistribution(Distribution):
    """Samples of `base`, put through the `transforms` in order."""

    def __init__(self, base: Distribution, transforms: Sequence[Transform]) -> None:
        if not isinstance(base, Distribution):
            raise TypeError(
                f"TransformedDistribution: base must be a Distribution, not {type(base).__name__}"
            )
        self._chain, self._transforms = ChainTransform(transforms), transforms
        taken, given = self._chain._domain.event_rank, self._chain._codomain.event_rank
        lacking = taken - len(base.event_shape)
        self._base = Independent(base, lacking) if lacking > 0 else base
        shape = self._chain.forward_shape((*base.batch_shape, *base.event_shape))
        batch_rank = len(shape) - given - max(-lacking, 0)
        super().__init__(shape[:batch_rank], shape[batch_rank:])

    def sample(self, shape: ShapeLike = ()) -> Tensor:
        return self._chain.forward(self._base.sample(shape))

    def rsample(self, shape: ShapeLike = ()) -> Tensor:
        return self._chain.forward(self._base.rsample(shape))

    def log_prob(self, value: Tensor) -> Tensor:
        x = self._chain.inverse(value)
        stretch = event_log_det(self._chain, x, len(self._base.event_shape))
        return self._base.log_prob(x) - stretch
