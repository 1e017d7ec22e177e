"""Sharding's first stage, over fleet's sharding group."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NoReturn

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distributed.fleet._wrapped_optimizer import WrappedOptimizer
from oarlock.paddle.distributed.fleet.base.topology import HybridCommunicateGroup
from oarlock.paddle.distributed.sharding._groups import sharded_over


class _FirstStage(WrappedOptimizer):
    def __init__(self, optimizer: Any, hcg: HybridCommunicateGroup) -> None:
        super().__init__(optimizer)
        group, parameters = hcg.get_sharding_parallel_group(), optimizer._parameter_list
        vars(self).update(
            _hcg=hcg,
            _sharding=sharded_over(group, hcg.get_data_parallel_group(), parameters, 1),
            _sharding_rank=group.rank,
            _sharding_world_size=group.nranks,
            _rank2params=dict.fromkeys(range(group.nranks), parameters),  # those that a rank has state for
        )

    @property
    def _param2rank(self) -> NoReturn:
        raise NotImplementedError(
            "no one rank has a parameter's state, since each has a share; save with sharded_state_dict, as"
            " PaddleFormers' flex_checkpoint format does"
        )

    def reduce_gradients(self, parameter_list: Iterable[Tensor], hcg: HybridCommunicateGroup) -> None:
        """Averages all gradients over the sharding and data-parallel groups, ahead of `step`."""
        self._sharding.reduce_gradients()

    def step(self) -> None:
        """Averages the gradients, updates this rank's share of each parameter, and gathers the rest."""
        self._sharding.reduce_gradients()
        self._inner_opt.step()

    def minimize(self, *args: Any, **kwargs: Any) -> Any:
        """`step`, through the optimizer's own `minimize`."""
        self._sharding.reduce_gradients()
        return self._inner_opt.minimize(*args, **kwargs)


class DygraphShardingOptimizer(_FirstStage):
    """Each rank of the sharding group keeps the state of a share of every parameter, and updates that."""


class DygraphShardingOptimizerV2(_FirstStage):
    """The same as `DygraphShardingOptimizer`."""


__getattr__ = attribute_reader(__name__)
