"""The moves, the look-up and the loss of tensor parallelism. With None for a group, it is the whole job."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from oarlock.distributed import collectives
from oarlock.paddle._core.call import converted, widened
from oarlock.paddle._core.checks import ids_below
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distributed.communication._collectives import ReduceOp
from oarlock.paddle.distributed.communication.group import Group, _get_global_group
from oarlock.paddle.nn.functional.input import embedding
from oarlock.paddle.nn.functional.loss import softmax_with_cross_entropy
from oarlock.paddle.tensor._pieces import concat
from oarlock.paddle.tensor.creation import arange, clone
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.placement import follows_inputs


def moved(move: Callable[..., Any], x: Tensor, group: Group | None, *axis: int) -> Tensor:
    """One of the `collectives`, whose result is a new tensor on one rank too."""
    found: Tensor = move(x, (group or _get_global_group()).ranks, *axis)
    return clone(x) if found is x else found


def _c_identity(tensor: Tensor, group: Group | None = None, skip_c_identity_dynamic: bool = False) -> Tensor:
    """The tensor, whose gradient is summed over the group."""
    return moved(collectives.from_replicas, tensor, group)


def _c_concat(tensor: Tensor, group: Group | None = None) -> Tensor:
    """The group's pieces, joined along the last axis."""
    return moved(collectives.gather_to_replicas, tensor, group, tensor.ndim - 1)


def _c_split(tensor: Tensor, group: Group | None = None) -> Tensor:
    """This rank's piece of the last axis."""
    return moved(collectives.share_of_replicas, tensor, group, tensor.ndim - 1)


def _mp_allreduce(
    tensor: Tensor, op: int = ReduceOp.SUM, group: Group | None = None, use_calc_stream: bool = True,
    use_model_parallel: bool = True, skip_c_identity_dynamic: bool = False,
) -> Tensor:  # fmt: skip
    """The sum over the group, whose gradient each rank takes whole."""
    if op != ReduceOp.SUM:
        raise ValueError(f"_mp_allreduce: op must be ReduceOp.SUM, not {op}")
    return moved(collectives.sum_to_replicas, tensor, group)


@follows_inputs
def _c_lookup_table(
    table: Tensor, index: Tensor, start_index: int = 0, vocab_size: int = -1, name: str | None = None
) -> Tensor:
    """The rows of a table that starts at that id. The ids of other ranks give zeros."""
    own = (index if vocab_size == -1 else ids_below("embedding", "ids", index, vocab_size)) - start_index
    held = (own >= 0) & (own < table.shape[0])
    rows: Tensor = held.unsqueeze(-1).where(embedding(held.where(own, 0), table), 0)
    return rows


@follows_inputs
def _c_softmax_with_cross_entropy(
    logits: Tensor, label: Tensor, group: Group | None = None, return_softmax: bool = False,
    ignore_index: int = -100,
) -> Tensor | tuple[Tensor, Tensor]:  # fmt: skip
    """`softmax_with_cross_entropy` of logits whose last axis is cut evenly over the group.

    The ranks exchange three numbers a row: the greatest logit, the label's, and the sum of exponentials.
    """
    group = group or _get_global_group()
    if group.nranks == 1:
        return softmax_with_cross_entropy(logits, label, False, ignore_index, return_softmax=return_softmax)
    *rows, classes = logits.shape
    if list(label.shape) not in (rows, [*rows, 1]):
        raise ValueError(f"ParallelCrossEntropy: labels of {label.shape} do not fit logits of {logits.shape}")
    label = label if label.ndim == logits.ndim else label.unsqueeze(-1)
    counted = label != ignore_index
    ids = ids_below("ParallelCrossEntropy", "labels", counted.where(label, 0), classes * group.nranks)
    with state.autocast(None):
        wide = widened(logits)
        scores = wide - collectives.all_reduce(wide.detach().max(-1, keepdim=True), group.ranks, "max")
        labelled = (arange(classes) + classes * group.rank == ids).where(scores, 0)
        own = concat([x.sum(-1, keepdim=True) for x in (scores.exp(), labelled)], -1)
        total, chosen = _mp_allreduce(own, group=group).chunk(2, -1)
        losses = converted(counted.where(total.log() - chosen, 0), logits.dtype)
        return (losses, converted(scores.exp() / total, logits.dtype).detach()) if return_softmax else losses


__getattr__ = attribute_reader(__name__)
