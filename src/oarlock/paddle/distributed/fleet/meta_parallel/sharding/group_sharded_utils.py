"""Loss scaling and clipping, where sharding is combined with fleet's other layouts."""

from __future__ import annotations

from typing import Any

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.distributed import fleet
from oarlock.paddle.distributed.fleet.meta_optimizers.dygraph_optimizer.hybrid_parallel_optimizer import (
    clip_over_ranks,
)
from oarlock.paddle.distributed.fleet.scaler import distributed_scaler


def _cut_model_groups() -> Any:
    """Fleet's, if ranks hold different layers or pieces of them."""
    groups = getattr(fleet.fleet, "_hcg", None)
    return groups if groups is not None and groups.get_pp_mp_parallel_group().nranks > 1 else None


def _clip_whole_model(optimizer: Any) -> None:
    if (groups := _cut_model_groups()) is not None:
        clip_over_ranks(optimizer, groups)


def GroupShardedScaler(scaler: Any) -> Any:
    """The scaler, which then skips a step on all ranks if any has overflowed."""
    return scaler if _cut_model_groups() is None else distributed_scaler(scaler)


__getattr__ = attribute_reader(__name__)
