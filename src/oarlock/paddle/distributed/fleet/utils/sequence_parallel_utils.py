"""Sequence parallelism (Korthikanti et al., 2022): between linear layers, each rank has a part of axis 0.

On one rank, that part is the whole, so each move is a copy.
"""

from __future__ import annotations

from typing import Any

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distributed.fleet._model_group import model_group
from oarlock.paddle.distributed.fleet.layers.mpu.mp_layers import _ColumnLinear, _RowLinear
from oarlock.paddle.tensor.creation import clone

__all__ = [
    "AllGatherOp", "ColumnSequenceParallelLinear", "GatherOp", "ReduceScatterOp", "RowSequenceParallelLinear",
    "ScatterOp", "all_gather", "is_sequence_parallel_parameter", "mark_as_sequence_parallel_parameter",
    "reduce_scatter", "register_sequence_parallel_allreduce_hooks", "scatter",
]  # fmt: skip


def scatter(input: Tensor) -> Tensor:
    """This rank's part of axis 0."""
    model_group("scatter")
    return clone(input)


def all_gather(input: Tensor) -> Tensor:
    """The parts of the model-parallel group, joined along axis 0."""
    model_group("all_gather")
    return clone(input)


def reduce_scatter(input: Tensor) -> Tensor:
    """This rank's part of axis 0 of the sum over the model-parallel group."""
    model_group("reduce_scatter")
    return clone(input)


class ScatterOp:
    """`apply(x)` is `scatter`, and gathers the gradient."""

    apply = staticmethod(scatter)


class GatherOp:
    """`apply(x)` is `all_gather`, and scatters the gradient."""

    apply = staticmethod(all_gather)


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
    model: Any, accumulation_steps: int, fuse_sequence_parallel_allreduce: bool
) -> None:
    """Has the marked parameters' gradients summed over the model-parallel group. Those of one rank are."""
    model_group("register_sequence_parallel_allreduce_hooks")


class ColumnSequenceParallelLinear(_ColumnLinear):
    """`ColumnParallelLinear` of an input whose axis 0 is cut over the group."""


class RowSequenceParallelLinear(_RowLinear):
    """`RowParallelLinear`, with axis 0 of its result cut over the group."""


__getattr__ = attribute_reader(__name__)
