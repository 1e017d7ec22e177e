"""The ranks that share a layer. Every tensor-parallel layer and move asks here, and there may be only one."""

from __future__ import annotations

from oarlock.paddle.distributed.communication.group import Group, _get_global_group
from oarlock.paddle.distributed.fleet import get_hybrid_communicate_group


def checked_group(name: str, group: Group | None) -> Group:
    """That group, or with None the whole job."""
    group = group or _get_global_group()
    if len(group.ranks) > 1:
        raise NotImplementedError(
            f"{name}: the group has {len(group.ranks)} ranks, but Oarlock has this for one only."
            " For tensor parallelism, use shard_tensor"
        )
    return group


def model_group(name: str, group: Group | None = None) -> Group:
    """That group, or with None the model-parallel one that `fleet.init` made."""
    return checked_group(name, group or get_hybrid_communicate_group().get_model_parallel_group())
