"""What the wrappers of a hybrid job's model share."""

from __future__ import annotations

from typing import Any

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.distributed.fleet._strategy import DistributedStrategy
from oarlock.paddle.distributed.fleet.base.topology import HybridCommunicateGroup
from oarlock.paddle.distributed.fleet.utils import hybrid_parallel_util
from oarlock.paddle.nn.layer.layers import Layer


class MetaParallelBase(Layer):
    """Starts all copies of each weight equal. The optimizer of `distributed_optimizer` keeps them so.

    As in Paddle, the keys of its state begin with `_layers.`.
    """

    def __init__(
        self, layers: Layer, hcg: HybridCommunicateGroup, strategy: DistributedStrategy | None = None
    ) -> None:
        super().__init__()
        self._layers, self._hcg, self._strategy = layers, hcg, strategy or DistributedStrategy()
        self._prepare_for_model()

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self._layers(*inputs, **kwargs)

    def _prepare_for_model(self) -> None:
        hybrid_parallel_util.broadcast_mp_parameters(self._layers, self._hcg)
        hybrid_parallel_util.broadcast_sep_parameters(self._layers, self._hcg)
        hybrid_parallel_util.broadcast_sharding_parameters(self._layers, self._hcg)
        hybrid_parallel_util.broadcast_dp_parameters(self._layers, self._hcg)


__getattr__ = attribute_reader(__name__)
