"""The optimizer of sharding's second stage, on one rank."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distributed.communication.group import Group
from oarlock.paddle.distributed.fleet._wrapped_optimizer import WrappedOptimizer


class GroupShardedOptimizerStage2(WrappedOptimizer):
    """Each rank of the group keeps the gradients and the state of some of the parameters."""

    def __init__(self, params: Iterable[Tensor], optim: Any, group: Group | None = None) -> None:
        super().__init__(optim, group)
        if not set(optim._parameter_list) <= set(params):
            raise ValueError(
                "GroupShardedOptimizerStage2: params must hold all of the optimizer's parameters"
            )


__getattr__ = attribute_reader(__name__)
