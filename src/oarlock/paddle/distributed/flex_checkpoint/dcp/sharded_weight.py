"""Says which box of each weight this rank holds."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._core.sharded_weight import (
    ShardedWeight,
    create_sharded_weight_with_new_local,
    make_replicated_sharded_weight,
)
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distributed.communication.group import Group

__all__ = [
    "ShardedStateDict",
    "ShardedWeight",
    "build_sharded_state_dict",
    "create_sharded_weight_with_new_local",
    "make_replicated_sharded_weight",
    "shard_weight",
]

ShardedStateDict = dict[str, Any]


def shard_weight(key: str, weight: Tensor, axis: int, group: Group) -> ShardedWeight:
    """For a weight of which the group's ranks hold equal parts along that axis, in order."""
    if axis not in range(weight.ndim):
        raise ValueError(f"shard_weight: {key!r} has no axis {axis}")
    whole, offset = list(weight.shape), [0] * weight.ndim
    whole[axis], offset[axis] = whole[axis] * group.nranks, whole[axis] * group.rank
    return ShardedWeight(key, weight, weight.shape, whole, offset)


def build_sharded_state_dict(
    state_dict: Mapping[str, Tensor], shard_rules: Mapping[str, int] | None = None, prefix: str = ""
) -> dict[str, ShardedWeight]:
    """`shard_rules` gives the axes that are split over fleet's model-parallel group. The rest are whole."""
    from oarlock.paddle.distributed import fleet

    found = {}
    for key, x in state_dict.items():
        found[prefix + key] = make_replicated_sharded_weight(prefix + key, x)
        if shard_rules and key in shard_rules:
            topology: Any = fleet.get_hybrid_communicate_group()
            found[prefix + key] = shard_weight(
                prefix + key, x, shard_rules[key], topology.get_model_parallel_group()
            )
    return found


__getattr__ = attribute_reader(__name__)
