"""Averaging gradients by hand, as programs do after `no_sync`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distributed.communication.group import _get_global_group
from oarlock.paddle.distributed.parallel import _average

__all__ = [
    "fused_allreduce_gradients",
    "fused_allreduce_gradients_with_group",
    "obtain_optimizer_parameters_list",
    "unwrap_optimizer",
]


def fused_allreduce_gradients_with_group(
    parameter_list: Iterable[Tensor], group: Any, bucket_size: int = 128 << 20
) -> None:
    """Averages the parameters' gradients over the group, or with None over all ranks."""
    _average(list(parameter_list), group or _get_global_group(), bucket_size)


def fused_allreduce_gradients(parameter_list: Iterable[Tensor], hcg: Any) -> None:
    """Averages the parameters' gradients over the data-parallel group, or with None over all ranks."""
    fused_allreduce_gradients_with_group(parameter_list, hcg and hcg.get_data_parallel_group())


def obtain_optimizer_parameters_list(optimizer: Any) -> list[Tensor]:
    """The parameters of all its groups."""
    return list(optimizer._parameter_list)


def unwrap_optimizer(optimizer: Any, optimizer_instances: tuple[type, ...] = ()) -> Any:
    """What is inside all the wrappers of those classes."""
    while isinstance(optimizer, optimizer_instances):
        optimizer = vars(optimizer)["_inner_opt"]
    return optimizer


__getattr__ = attribute_reader(__name__)
