"""Sharding's third stage, for a layer alone. Any optimizer of its parameters follows."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from oarlock.distributed import zero
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distributed import fleet
from oarlock.paddle.distributed.auto_parallel._sharding_stages import ShardingStage3
from oarlock.paddle.distributed.auto_parallel.process_mesh import ProcessMesh, get_mesh
from oarlock.paddle.distributed.sharding._groups import sharded_over
from oarlock.paddle.nn.layer.layers import Layer


def fully_shard(
    module: Layer, *, mesh: ProcessMesh | None = None, reshard_after_forward: bool | int | None = None,
    shard_placement_fn: Any = None, mp_policy: Any = None, offload_policy: Any = None,
    ignored_params: Iterable[Tensor] | None = None, enable_tensor_fusion_and_overlap: bool = True,
) -> Layer:  # fmt: skip
    """The layer, with each rank holding its share of the parameters, gradients and optimizer's state.

    They are cut along the mesh's axis "dp", or else its first. With no mesh, given or set, they are cut over
    fleet's sharding group, or its data-parallel one, or else all ranks. `ignored_params` stay whole.
    What an earlier call has sharded is left as it is.

    Gathered weights are always let go of, and gradients always travel in buckets.
    """
    policies = {
        "shard_placement_fn": shard_placement_fn,
        "mp_policy": mp_policy,
        "offload_policy": offload_policy,
    }
    if given := [name for name, policy in policies.items() if policy is not None]:
        raise NotImplementedError(f"fully_shard: {given[0]} is not supported")
    parameters = [x for x in module.parameters() if x._sharding is None or x._sharding.stage < 3]
    whole = {*(() if ignored_params is None else ignored_params)}
    if (mesh := mesh or get_mesh()) is not None:
        axes = ShardingStage3("dp" if "dp" in mesh.dim_names else 0, mesh)._axes(parameters)
        zero.Sharding(axes, 3, kept_whole=whole)
        return module
    groups: Any = getattr(fleet.fleet, "_hcg", None)
    if groups is None or groups.get_sharding_parallel_world_size() == 1:
        group, replicas = groups and groups.get_data_parallel_group(), None
    else:
        group, replicas = groups.get_sharding_parallel_group(), groups.get_data_parallel_group()
    sharded_over(group, replicas, parameters, 3, [*parameters, *module.buffers()], kept_whole=whole)
    return module


__getattr__ = attribute_reader(__name__)
