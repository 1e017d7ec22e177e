"""Shards plain parameters over a group of ranks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from oarlock.distributed import averaging, zero
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distributed.communication.group import Group, _get_global_group


def sharded_over(
    group: Group | None, replicas: Group | None, parameters: Iterable[Tensor], stage: int,
    equalized: Sequence[Tensor] = (), **options: Any,
) -> zero.Sharding:  # fmt: skip
    """The group of None is all ranks. Those `equalized` first take the values of the groups' first ranks."""
    group, chosen = group or _get_global_group(), dict.fromkeys(parameters)
    groups = [x for x in (group, replicas) if x is not None and x.nranks != 1]
    if strangers := [x for x in groups if not x.is_member()]:
        raise ValueError(f"sharding: this rank is not in the group, whose ranks are {strangers[0].ranks}")
    if groups and (own := [x.name for x in chosen if getattr(x, "no_sync", False)]):
        raise NotImplementedError(f"sharding: {own[0]} is marked no_sync, and experts cannot be sharded")
    for members in groups if equalized else ():
        averaging.equalize([x for x in equalized if x not in chosen], members._peers)
    axes = zero.over(group.ranks, chosen if groups else ())
    return zero.Sharding(
        axes, stage, None if replicas is None else replicas.ranks, bool(equalized), **options
    )


def refuse_offload(name: str, offload: bool) -> None:
    if offload:
        raise NotImplementedError(
            f"{name}: the optimizer's state cannot be offloaded; it stays on its device"
        )
