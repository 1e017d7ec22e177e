"""Batch normalisation whose batch is spread over the ranks of a job."""

from __future__ import annotations

from typing import Any

from oarlock.distributed import job
from oarlock.graph import sizes
from oarlock.ops import normalization
from oarlock.paddle._core.arguments import shape_of
from oarlock.paddle._core.call import call, widened
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn._param_attr import ParamAttr
from oarlock.paddle.nn.functional._arguments import is_channels_last
from oarlock.paddle.nn.functional.norm import update_statistics
from oarlock.paddle.nn.initializer import Constant
from oarlock.paddle.nn.layer.layers import Layer
from oarlock.paddle.nn.layer.norm import _BatchNormBase
from oarlock.paddle.tensor._pieces import stack
from oarlock.paddle.tensor.creation import full_like
from oarlock.paddle.tensor.search import where
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.placement import device_of, follows_inputs

__all__ = ["SyncBatchNorm"]


@follows_inputs
def _statistics_of_job(x: Tensor, axis: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each channel's count of elements, mean and biased variance. Ranks may hold unequal shares, or none."""
    from oarlock.distributed import collectives  # only a job of several ranks should pay for it

    x = widened(x)
    others = [n for n in range(x.ndim) if n != axis]
    count = sizes.product(x._shape[n] for n in others)
    center = x.sum(others, keepdim=True) / sizes.maximum(count, 1)
    spread = (x - center).square().sum(others)
    own = stack([full_like(spread, count), center.flatten(), spread])
    everyone: Any = collectives.all_gather(own[None], job.ranks())
    counts, centers, spreads = everyone.unbind(1)
    total = counts.sum(0)
    mean = (counts * centers).sum(0) / total
    return total, mean, (spreads + counts * (centers - mean).square()).sum(0) / total


class SyncBatchNorm(_BatchNormBase):
    """Batch normalisation that trains on the statistics of all ranks' batches. Every rank must call it.

        y = (x - mean) / sqrt(variance + epsilon) * weight + bias

    It takes `[N, C, ...]` inputs, and `N` may differ between ranks. In evaluation, or with one rank, it is
    ordinary batch normalisation: see `BatchNorm2D`. `convert_sync_batchnorm` puts it into an existing model.
    """

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-05,
        weight_attr: Any = None,
        bias_attr: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(num_features, momentum, epsilon, weight_attr, bias_attr, data_format, None, name)
        for key, start in ("weight", 1), ("bias", 0):
            if getattr(self, key) is None:  # Paddle's checkpoints hold these constants
                fixed = ParamAttr(initializer=Constant(start), trainable=False)
                setattr(self, key, self.create_parameter([num_features], fixed, is_bias=key == "bias"))

    def forward(self, x: Tensor) -> Tensor:
        shape_of("SyncBatchNorm", x, *self._ranks)
        learning = self.training if self._use_global_stats is None else not self._use_global_stats
        # A sharded tensor already stands for the whole batch.
        if not learning or job.size() == 1 or x.is_dist():
            return super().forward(x)
        axis = x.ndim - 1 if is_channels_last("SyncBatchNorm", self._data_format) else 1
        total, mean, variance = _statistics_of_job(x, axis)
        y = call(
            normalization.batch_norm,
            x,
            mean,
            variance,
            self.weight,
            self.bias,
            axis=axis,
            epsilon=self._epsilon,
        )
        kept = self._mean, self._variance
        with state.grad_mode(False):  # a batch that is empty on every rank leaves them as they are
            seen = [where(total > 0, new, old.astype(new.dtype)) for new, old in zip((mean, variance), kept)]
        update_statistics(kept, seen, self._momentum)
        return y

    @classmethod
    def convert_sync_batchnorm(cls, layer: Layer) -> Layer:
        """`layer`, with each `BatchNorm1D`, `2D` and `3D` replaced by one of these on the same parameters."""
        if not isinstance(layer, _BatchNormBase) or isinstance(layer, SyncBatchNorm):
            result = layer
        else:
            weight_attr, bias_attr = (False if own is None else None for own in (layer.weight, layer.bias))
            settings = layer._num_features, layer._momentum, layer._epsilon
            with state.on(device_of(layer._mean)):
                result = cls(*settings, weight_attr, bias_attr, layer._data_format, layer._name)
            result.training, result._use_global_stats = layer.training, layer._use_global_stats
            for key, parameter in layer.named_parameters(include_sublayers=False):
                setattr(result, key, parameter)
        for key, child in list(layer._sub_layers.items()):
            if child is not None:
                result.add_sublayer(key, cls.convert_sync_batchnorm(child))
        return result
