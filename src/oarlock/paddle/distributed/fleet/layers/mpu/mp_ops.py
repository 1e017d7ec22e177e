"""The moves and the loss of tensor parallelism. On one rank, a piece is the whole, so each move is a copy."""

from __future__ import annotations

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distributed.communication._collectives import ReduceOp
from oarlock.paddle.distributed.communication.group import Group
from oarlock.paddle.distributed.fleet._model_group import checked_group
from oarlock.paddle.nn.functional.loss import softmax_with_cross_entropy
from oarlock.paddle.tensor.creation import clone


def _c_identity(tensor: Tensor, group: Group | None = None, skip_c_identity_dynamic: bool = False) -> Tensor:
    """The tensor, whose gradient is summed over the group."""
    checked_group("_c_identity", group)
    return clone(tensor)


def _c_concat(tensor: Tensor, group: Group | None = None) -> Tensor:
    """The group's pieces, joined along the last axis."""
    checked_group("_c_concat", group)
    return clone(tensor)


def _c_split(tensor: Tensor, group: Group | None = None) -> Tensor:
    """This rank's piece of the last axis."""
    checked_group("_c_split", group)
    return clone(tensor)


def _mp_allreduce(
    tensor: Tensor, op: int = ReduceOp.SUM, group: Group | None = None, use_calc_stream: bool = True,
    use_model_parallel: bool = True, skip_c_identity_dynamic: bool = False,
) -> Tensor:  # fmt: skip
    """The sum over the group, whose gradient each rank takes whole."""
    checked_group("_mp_allreduce", group)
    return clone(tensor)


def _c_softmax_with_cross_entropy(
    logits: Tensor, label: Tensor, group: Group | None = None, return_softmax: bool = False,
    ignore_index: int = -100,
) -> Tensor | tuple[Tensor, Tensor]:  # fmt: skip
    """`softmax_with_cross_entropy` of logits whose last axis is cut over the group."""
    checked_group("_c_softmax_with_cross_entropy", group)
    return softmax_with_cross_entropy(logits, label, ignore_index=ignore_index, return_softmax=return_softmax)


__getattr__ = attribute_reader(__name__)
