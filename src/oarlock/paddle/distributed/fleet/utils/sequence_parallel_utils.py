"""Sequence parallelism (Korthikanti et al., 2022): between linear layers, each rank has a part of axis 0."""

from __future__ import annotations

import functools
from typing import Any

from oarlock.distributed import collectives
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distributed.communication.group import Group
from oarlock.paddle.distributed.fleet import get_hybrid_communicate_group
from oarlock.paddle.distributed.fleet.layers.mpu.mp_layers import _ColumnLinear, _RowLinear
from oarlock.paddle.distributed.fleet.layers.mpu.mp_ops import _mp_allreduce, moved
from oarlock.paddle.nn.layer.layers import Layer
from oarlock.runtime.tensor import tape

__all__ = [
    "AllGatherOp", "ColumnSequenceParallelLinear", "GatherOp", "ReduceScatterOp", "RowSequenceParallelLinear",
    "ScatterOp", "all_gather", "is_sequence_parallel_parameter", "mark_as_sequence_parallel_parameter",
    "reduce_scatter", "register_sequence_parallel_allreduce_hooks", "scatter",
]  # fmt: skip


def _group() -> Group:
    return get_hybrid_communicate_group().get_model_parallel_group()


def scatter(input: Tensor) -> Tensor:
    """This rank's part of axis 0."""
    return moved(collectives.share_of_replicas, input, _group(), 0)


def all_gather(input: Tensor) -> Tensor:
    """The parts of the model-parallel group, joined along axis 0."""
    return moved(collectives.all_gather, input, _group(), 0)


def reduce_scatter(input: Tensor) -> Tensor:
    """This rank's part of axis 0 of the sum over the model-parallel group."""
    return moved(collectives.reduce_scatter, input, _group(), 0)


class ScatterOp:
    """`apply(x)` is `scatter`, and gathers the gradient."""

    apply = staticmethod(scatter)


class GatherOp:
    """For a whole that all ranks go on with alike."""

    @staticmethod
    def apply(input: Tensor) -> Tensor:
        """`all_gather`, but each rank just takes its part of the gradient."""
        return moved(collectives.gather_to_replicas, input, _group(), 0)


class AllGatherOp:
    """`apply(x)` is `all_gather`, and sums the ranks' gradients before it scatters them."""

    apply = staticmethod(all_gather)


class ReduceScatterOp:
    """`apply(x)` is `reduce_scatter`, and gathers the gradient."""

    apply = staticmethod(reduce_scatter)


def mark_as_sequence_parallel_parameter(parameter: Any) -> None:
    """Says that the parameter sees only this rank's part of the sequence."""
    parameter.sequence_parallel = True


def is_sequence_parallel_parameter(parameter: Tensor) -> bool:
    """Whether it has been marked as one."""
    return getattr(parameter, "sequence_parallel", False)


def register_sequence_parallel_allreduce_hooks(
    model: Layer, accumulation_steps: int, fuse_sequence_parallel_allreduce: bool
) -> None:
    """Has the marked parameters' gradients summed over the model-parallel group.

    Each backward pass sums what it adds, so any number of passes may come before a step. With no
    `accumulation_steps` at all, nothing is registered.
    """
    if (group := _group()).nranks == 1 or accumulation_steps <= 0:
        return
    for x in model.parameters():
        if is_sequence_parallel_parameter(x) and x.trainable:
            # Under a key of its own, so that registering again replaces it.
            tape.hooks_of(x)["sequence parallel"] = functools.partial(_mp_allreduce, group=group)


class ColumnSequenceParallelLinear(_ColumnLinear):
    """`ColumnParallelLinear` of an input whose axis 0 is cut over the group."""

    def _whole_input(self, x: Tensor) -> Tensor:
        return moved(collectives.all_gather, x, self.model_parallel_group, 0)


class RowSequenceParallelLinear(_RowLinear):
    """`RowParallelLinear`, with axis 0 of its result cut over the group. Its bias is marked for that."""

    mp_scale = None  # subclasses ask whether the bias is added before the sum

    def __init__(
        self, in_features: int, out_features: int, weight_attr: Any = None, has_bias: bool = True,
        input_is_parallel: bool = False, fuse_matmul_bias: bool = False, mp_group: Group | None = None,
        name: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__(
            in_features,
            out_features,
            weight_attr,
            has_bias,
            input_is_parallel,
            fuse_matmul_bias,
            mp_group,
            name,
        )
        if self.is_mp and self.bias is not None:
            mark_as_sequence_parallel_parameter(self.bias)

    def _summed(self, partial: Tensor) -> Tensor:
        return moved(collectives.reduce_scatter, partial, self.model_parallel_group, 0)


__getattr__ = attribute_reader(__name__)
