"""Distributions whose entropy and divergence follow from their log normalizer (Nielsen and Nock, 2010)."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.paddle._tensor import Tensor
from oarlock.paddle.autograd import grad
from oarlock.paddle.distribution._formulas import sum_last
from oarlock.paddle.distribution.distribution import Distribution
from oarlock.paddle.distribution.kl import _no_rule, register_kl
from oarlock.paddle.tensor.creation import zeros_like
from oarlock.runtime.tensor import state


class ExponentialFamily(Distribution):
    """A subclass gives `_natural_parameters`, `_log_normalizer` and, for entropy, `_mean_carrier_measure`."""

    @property
    def _natural_parameters(self) -> Sequence[Tensor]:
        raise self._lacks("_natural_parameters")

    @property
    def _mean_carrier_measure(self) -> Tensor | float:
        raise self._lacks("_mean_carrier_measure")

    def _log_normalizer(self, *natural: Tensor) -> Tensor:
        raise self._lacks("_log_normalizer")

    def entropy(self) -> Tensor:
        return self._tangent([zeros_like(x) for x in self._natural_parameters]) - self._mean_carrier_measure

    def _tangent(self, at: Sequence[Tensor]) -> Tensor:
        """The plane that touches the log normalizer at this distribution, at other natural parameters."""
        natural = self._natural_parameters
        with state.grad_mode(True):
            varied = [x.clone() for x in natural]
            for x in varied:
                x.stop_gradient = False
            height = self._log_normalizer(*varied)
            slopes = grad(height, varied, create_graph=True)
        for slope, here, there in zip(slopes, natural, at):
            height = height + sum_last(slope * (there - here), max(here.ndim - len(self.batch_shape), 0))
        return height


@register_kl(ExponentialFamily, ExponentialFamily)
def _bregman_divergence(p: ExponentialFamily, q: ExponentialFamily) -> Tensor:
    if type(p) is not type(q):
        raise _no_rule(p, q)
    return q._log_normalizer(*q._natural_parameters) - p._tangent(q._natural_parameters)
