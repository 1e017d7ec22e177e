"""The base of all distributions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock.paddle._core.arguments import Ints, ShapeLike, integers
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distribution import kl
from oarlock.paddle.tensor.math import exp
from oarlock.runtime.tensor import state


class Distribution:
    """A batch of independent distributions. A sample's shape is `[*shape, *batch_shape, *event_shape]`."""

    def __init__(self, batch_shape: Sequence[int] = (), event_shape: Sequence[int] = ()) -> None:
        self._batch_shape, self._event_shape = tuple(batch_shape), tuple(event_shape)

    @property
    def batch_shape(self) -> Ints:
        """The axes along which the parameters differ."""
        return self._batch_shape

    @property
    def event_shape(self) -> Ints:
        """The axes of one draw."""
        return self._event_shape

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        raise self._lacks("mean")

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        raise self._lacks("variance")

    def sample(self, shape: ShapeLike = ()) -> Tensor:
        """Draws that many times from each distribution of the batch."""
        with state.grad_mode(False):
            return self.rsample(shape)

    def rsample(self, shape: ShapeLike = ()) -> Tensor:
        """A sample through which gradients reach the parameters."""
        raise self._lacks("rsample")

    def log_prob(self, value: Any) -> Tensor:
        """The logarithm of the density or the probability at `value`."""
        raise self._lacks("log_prob")

    def prob(self, value: Any) -> Tensor:
        """The density or the probability at `value`."""
        return exp(self.log_prob(value))

    def probs(self, value: Any) -> Tensor:
        """`prob`, in a distribution that has no parameter of this name."""
        return self.prob(value)

    def entropy(self) -> Tensor:
        """The entropy, in nats."""
        raise self._lacks("entropy")

    def kl_divergence(self, other: Any) -> Tensor:
        """KL(self || other)."""
        return kl.kl_divergence(self, other)

    def _extend_shape(self, sample_shape: ShapeLike) -> Ints:
        return (*integers("sample", "shape", sample_shape), *self._batch_shape, *self._event_shape)

    def _lacks(self, member: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__}: has no {member}")
