"""The refusal of those functions that work on one rank only."""

from __future__ import annotations

from oarlock.paddle.distributed.communication.group import Group, _get_global_group


def checked_group(name: str, group: Group | None) -> Group:
    """That group, or with None the whole job."""
    group = group or _get_global_group()
    if len(group.ranks) > 1:
        raise NotImplementedError(
            f"{name}: the group has {len(group.ranks)} ranks, but Oarlock has this for one only."
            " For tensor parallelism, use shard_tensor"
        )
    return group
