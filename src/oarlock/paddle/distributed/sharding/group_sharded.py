"""One call that shards a model with its optimizer, and one that saves them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.distributed.communication.group import Group
from oarlock.paddle.distributed.fleet.meta_parallel.sharding.group_sharded_optimizer_stage2 import (
    GroupShardedOptimizerStage2,
)
from oarlock.paddle.distributed.fleet.meta_parallel.sharding.group_sharded_stage2 import GroupShardedStage2
from oarlock.paddle.distributed.fleet.meta_parallel.sharding.group_sharded_stage3 import GroupShardedStage3
from oarlock.paddle.distributed.fleet.meta_parallel.sharding.group_sharded_utils import GroupShardedScaler
from oarlock.paddle.framework.io import save
from oarlock.paddle.nn.layer.layers import Layer


def group_sharded_parallel(
    model: Layer, optimizer: Any, level: str, scaler: Any = None, group: Group | None = None,
    offload: bool = False, sync_buffers: bool = False, buffer_max_size: int = 2**23,
    segment_size: int = 2**20, sync_comm: bool = False, dp_group: Group | None = None,
    exclude_layer: Sequence[str | int] | None = None,
) -> tuple[Layer, Any, Any]:  # fmt: skip
    """The model, optimizer and scaler to train with, as replicas that each see other data.

    With the `level` "os" or "os_g", each rank of the group keeps a share of the optimizer's state and of the
    gradients. With "p_g_os" it keeps a share of the parameters too. Gradients are also averaged over
    `dp_group`. `GroupShardedStage2` and `GroupShardedStage3` explain the other arguments.
    """
    if not isinstance(model, Layer):
        raise TypeError(f"group_sharded_parallel: needs a Layer, not {type(model).__name__}")
    if level in ("os", "os_g"):
        parameters = optimizer._parameter_list
        optimizer = GroupShardedOptimizerStage2(
            parameters, optimizer, group, offload, pretrain_sync_models=False
        )
        model = GroupShardedStage2(model, optimizer, group, sync_buffers, buffer_max_size, dp_group=dp_group)
    elif level == "p_g_os":
        model = GroupShardedStage3(
            model, optimizer, group, sync_buffers, segment_size=segment_size, offload=offload,
            dp_group=dp_group, exclude_layer=exclude_layer,
        )  # fmt: skip
    else:
        raise ValueError(f"group_sharded_parallel: level must be 'os', 'os_g' or 'p_g_os', not {level!r}")
    return model, optimizer, scaler and GroupShardedScaler(scaler)


def save_group_sharded_model(model: Layer, output: str | os.PathLike[str], optimizer: Any = None) -> None:
    """Writes the whole of `model.pdmodel` and `model.pdopt` into that folder. All ranks of the group call it.

    Both are for `paddle.load` and `set_state_dict`, on any number of ranks.
    """
    if not isinstance(model, GroupShardedStage2 | GroupShardedStage3):
        raise ValueError("save_group_sharded_model: needs the model that group_sharded_parallel returned")
    if os.path.isfile(output):
        raise ValueError(f"save_group_sharded_model: {os.fspath(output)!r} is a file, not a folder")
    save(model.state_dict(), os.path.join(output, "model.pdmodel"))
    if optimizer is not None:
        save(optimizer.state_dict(), os.path.join(output, "model.pdopt"))


__getattr__ = attribute_reader(__name__)
