"""The optimizer of sharding's second stage."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distributed.communication.group import Group, _get_global_group
from oarlock.paddle.distributed.fleet._wrapped_optimizer import WrappedOptimizer
from oarlock.paddle.distributed.fleet.meta_parallel.sharding.group_sharded_utils import _clip_whole_model
from oarlock.paddle.distributed.sharding._groups import refuse_offload, sharded_over


class GroupShardedOptimizerStage2(WrappedOptimizer):
    """Each rank of the group keeps a share of every parameter's gradient and state, on that one's device.

    With `pretrain_sync_models`, the ranks start from the first one's `params`.
    """

    _broadcast_overlap = False

    def __init__(
        self, params: Iterable[Tensor], optim: Any, group: Group | None = None, offload: bool = False,
        device: str = "gpu", pretrain_sync_models: bool = True, dp_group: Group | None = None,
    ) -> None:  # fmt: skip
        super().__init__(optim)
        refuse_offload("GroupShardedOptimizerStage2", offload)
        if not set(optim._parameter_list) <= set(parameters := list(params)):
            raise ValueError(
                "GroupShardedOptimizerStage2: params must hold all of the optimizer's parameters"
            )
        _clip_whole_model(optim)
        group = group or _get_global_group()
        sharded_over(group, dp_group, parameters, 2, parameters if pretrain_sync_models else ())
        vars(self).update(
            _optim=optim,
            _group=group,
            _dp_group=dp_group,
            _rank=group.rank,
            use_main_grad=any(hasattr(x, "main_grad") for x in parameters),
        )

    def _segment_params(self) -> list[list[Tensor]]:
        """For each rank, the parameters that it has state for."""
        return [self._parameter_list] * self._group.nranks

    def _set_broadcast_overlap(
        self, broadcast_overlap: bool, layers: Any = None, num_groups: Any = None
    ) -> None:
        """A request that changes no result. The step itself gathers the weights."""


__getattr__ = attribute_reader(__name__)
