"""What keeps replicas equal: their first weights, their inputs and their gradients."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from oarlock.distributed import averaging
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distributed.communication._collectives import broadcast
from oarlock.paddle.distributed.communication.group import Group, _get_global_group
from oarlock.paddle.distributed.fleet.base.topology import HybridCommunicateGroup
from oarlock.paddle.nn.layer.layers import Layer
from oarlock.runtime.tensor import state

__all__ = [
    "broadcast_dp_parameters", "broadcast_input_data", "broadcast_mp_parameters", "broadcast_sep_parameters",
    "broadcast_sharding_parameters", "fused_allreduce_gradients", "fused_allreduce_gradients_with_group",
    "obtain_optimizer_parameters_list", "unwrap_optimizer",
]  # fmt: skip


def replicated(tensors: Iterable[Tensor]) -> list[Any]:
    """An expert's weights are marked `no_sync`, since they are each rank's own."""
    return [x for x in tensors if not getattr(x, "no_sync", False)]


def _equalize(model: Layer, group: Group, with_pieces: bool = True) -> None:
    tensors = [x for x in replicated([*model.parameters(), *model.buffers()]) if not x.is_dist()]
    if group.nranks > 1:
        averaging.equalize(
            [x for x in tensors if with_pieces or not getattr(x, "is_distributed", False)], group._peers
        )


def broadcast_mp_parameters(model: Layer, hcg: HybridCommunicateGroup, fuse_params: bool = True) -> None:
    """Gives the model-parallel group its first rank's weights and buffers, except those that are cut."""
    _equalize(model, hcg.get_model_parallel_group(), with_pieces=False)


def broadcast_dp_parameters(model: Layer, hcg: HybridCommunicateGroup, fuse_params: bool = True) -> None:
    """Gives the data-parallel group its first rank's weights and buffers."""
    _equalize(model, hcg.get_data_parallel_group())


def broadcast_sharding_parameters(
    model: Layer, hcg: HybridCommunicateGroup, fuse_params: bool = True
) -> None:
    """Gives the sharding group its first rank's weights and buffers."""
    _equalize(model, hcg.get_sharding_parallel_group())


def broadcast_sep_parameters(model: Layer, hcg: HybridCommunicateGroup, fuse_params: bool = True) -> None:
    """Gives the group that shares a sequence its first rank's weights and buffers."""
    _equalize(model, hcg.get_sep_parallel_group())


def broadcast_input_data(hcg: HybridCommunicateGroup, *inputs: Any, **kwargs: Any) -> tuple[Any, Any]:
    """Overwrites their tensors, however nested, with those of the model-parallel group's first rank."""
    group = hcg.get_model_parallel_group()

    def visit(item: Any) -> None:
        if isinstance(item, Tensor):
            broadcast(item, group.ranks[0], group)
        elif isinstance(item, list | tuple | dict):
            for part in item.values() if isinstance(item, dict) else item:
                visit(part)

    with state.grad_mode(False):
        visit((inputs, kwargs))
    return inputs, kwargs


def fused_allreduce_gradients_with_group(
    parameter_list: Iterable[Tensor], group: Any, bucket_size: int = 128 << 20, scale: float | None = None
) -> None:
    """Each gradient becomes its mean over the group (None is all ranks), or its sum times `scale`."""
    group, parameters = group or _get_global_group(), [x for x in replicated(parameter_list) if x._tracked]
    if group.nranks > 1:
        averaging.average_gradients(parameters, group._peers, bucket_size)
    if scale is not None and (factor := scale * group.nranks) != 1:
        gradients: list[Any] = [x._grad for x in parameters if x._grad is not None]
        for gradient in gradients:
            gradient.scale_(factor)


def fused_allreduce_gradients(parameter_list: Iterable[Tensor], hcg: Any) -> None:
    """Averages gradients over the data-parallel group, and sums them over the ranks that share a sequence.

    With None for `hcg`, it averages them over all ranks.
    """
    scale = 1 / hcg.get_data_parallel_world_size() if hcg and hcg.get_sep_parallel_world_size() > 1 else None
    fused_allreduce_gradients_with_group(parameter_list, hcg and hcg.get_dp_sep_parallel_group(), scale=scale)


def obtain_optimizer_parameters_list(optimizer: Any) -> list[Tensor]:
    """The parameters of all its groups."""
    return list(optimizer._parameter_list)


def unwrap_optimizer(optimizer: Any, optimizer_instances: tuple[type, ...] = ()) -> Any:
    """What is inside all the wrappers of those classes."""
    while isinstance(optimizer, optimizer_instances):
        optimizer = vars(optimizer)["_inner_opt"]
    return optimizer


__getattr__ = attribute_reader(__name__)
