"""The model of sharding's second stage."""

from __future__ import annotations

from typing import Any

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._core.nests import listed
from oarlock.paddle.distributed.communication.group import Group
from oarlock.paddle.distributed.fleet.meta_parallel.sharding._sharded_layer import ShardedLayer
from oarlock.paddle.distributed.fleet.meta_parallel.sharding.group_sharded_optimizer_stage2 import (
    GroupShardedOptimizerStage2,
)
from oarlock.paddle.distributed.sharding._groups import sharded_over
from oarlock.paddle.nn.layer.layers import Layer


class GroupShardedStage2(ShardedLayer):
    """Ranks start from the first one's layer. In `backward`, each gets its share of the mean gradients.

    Those travel in buckets of at most `buffer_max_size` elements. With `sync_buffers`, each call begins by
    giving all ranks the first one's buffers.
    """

    def __init__(
        self, layer: Layer, sharding_optimizer: Any, group: Group | None = None, sync_buffers: bool = False,
        buffer_max_size: int = 2**23, auto_refresh_trainable: bool = True,
        device: str = "gpu", dp_group: Group | None = None,
    ) -> None:  # fmt: skip
        optimizers = listed(sharding_optimizer)
        if not optimizers or not all(isinstance(x, GroupShardedOptimizerStage2) for x in optimizers):
            raise TypeError("GroupShardedStage2: needs a GroupShardedOptimizerStage2, or a list of them")
        super().__init__(
            layer, group or optimizers[0]._group, dp_group or optimizers[0]._dp_group, sync_buffers
        )
        if any(x._group.ranks != self._group.ranks for x in optimizers):
            raise ValueError("GroupShardedStage2: the model and its optimizers must have the same group")
        trained = dict.fromkeys(x for optimizer in optimizers for x in optimizer._parameter_list)
        equalized = [*dict.fromkeys([*layer.parameters(), *trained]), *layer.buffers()]
        sharded_over(self._group, self._dp_group, trained, 2, equalized, bucket_elements=buffer_max_size)

    def _set_reduce_overlap(self, reduce_overlap: bool) -> None:
        """A request that changes no result. Buckets always travel during the backward pass."""


__getattr__ = attribute_reader(__name__)
