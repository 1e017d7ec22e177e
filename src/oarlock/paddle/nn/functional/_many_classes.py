"""Losses for very many classes: arranged in a tree, in clusters, or split among a job's ranks."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from oarlock.graph import dtypes
from oarlock.paddle._core.arguments import Name, row_labels, shape_of
from oarlock.paddle._core.call import converted, widened
from oarlock.paddle._core.checks import ids_below
from oarlock.paddle._core.dtypes import finfo
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.functional.common import linear
from oarlock.paddle.nn.functional.loss import (
    binary_cross_entropy_with_logits,
    cross_entropy,
    reduced,
)
from oarlock.paddle.tensor.creation import arange, to_tensor, zeros_like
from oarlock.paddle.tensor.random import draw_order
from oarlock.runtime.tensor.placement import follows_inputs

__all__ = ["adaptive_log_softmax_with_loss", "class_center_sample", "hsigmoid_loss", "margin_cross_entropy"]


@follows_inputs
def hsigmoid_loss(
    input: Tensor, label: Tensor, num_classes: int, weight: Tensor, bias: Tensor | None = None,
    path_table: Tensor | None = None, path_code: Tensor | None = None, is_sparse: bool = False,
    name: Name = None,
) -> Any:  # fmt: skip
    """The logistic losses of the turns on each label's path through a binary tree, summed into a column.

    The tree is complete, unless `path_table` lists each row's nodes, up to a -1, and `path_code` its turns.
    As in Paddle, each place after the end of a path adds the constant `log(2)`.
    """
    logits, turns = path_logits(input, label, num_classes, weight, bias, path_table, path_code)
    return binary_cross_entropy_with_logits(logits, turns, reduction="none").sum(1, keepdim=True)


def path_logits(
    input: Tensor, label: Tensor, num_classes: int, weight: Tensor, bias: Tensor | None,
    path_table: Tensor | None, path_code: Tensor | None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """The logit of each turn on the paths of `hsigmoid_loss`, and the turn that is right."""
    shape_of("hsigmoid_loss", input, 2)
    if (path_table is None) != (path_code is None):
        raise ValueError("hsigmoid_loss: give both path_table and path_code, or neither")
    if path_table is None or path_code is None:
        if num_classes < 2:
            raise ValueError(f"hsigmoid_loss: num_classes must be at least 2, not {num_classes}")
        # Numbered as in a heap, a leaf's ancestors are the prefixes of its bits.
        leaves = ids_below("hsigmoid_loss", "labels", label.reshape([-1, 1]), num_classes) + num_classes
        heap = leaves >> arange(int(num_classes - 1).bit_length())
        path_table, path_code = heap // 2 - 1, heap % 2
    on_path = (path_table < 0).astype(dtypes.int32).cumsum(1) == 0
    nodes = on_path.where(path_table, 0)
    logits = (weight[nodes] * input[:, None]).sum(2)
    logits = on_path.where(logits if bias is None else logits + bias.flatten()[nodes], 0)
    return logits, converted(path_code != 0, input.dtype)


@follows_inputs
def adaptive_log_softmax_with_loss(
    input: Tensor, label: Tensor, head_weight: Tensor, tail_weights: Sequence[Sequence[Tensor]],
    cutoffs: Sequence[int], head_bias: Tensor | None = None, name: Name = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """Each label's log-probability, and minus their mean.

    The head scores the classes below `cutoffs[0]`, and the clusters between later cutoffs. A cluster scores
    its own classes through two matrices.
    """
    title = "adaptive_log_softmax_with_loss"
    rows = input.reshape([-1, shape_of(title, input, 1, 2)[-1]])
    ids = ids_below(title, "labels", row_labels(title, rows, label.flatten()), cutoffs[-1])
    found, heads = zeros_like(rows[:, 0]), ids
    for n, ((low, high), (narrowing, scoring)) in enumerate(zip(itertools.pairwise(cutoffs), tail_weights)):
        inside = (ids >= low) & (ids < high)
        heads, own = inside.where(cutoffs[0] + n, heads), inside.nonzero().flatten()
        losses = cross_entropy(rows[own] @ narrowing @ scoring, ids[own] - low, reduction="none")
        found = found.index_add(own, 0, -losses)
    found = found - cross_entropy(linear(rows, head_weight, head_bias), heads, reduction="none")
    return found.reshape(label._shape), -found.mean()


class _Shards:
    """The ranks that split the classes among them. With `group` False, this rank has them all."""

    def __init__(self, group: Any) -> None:
        from oarlock.paddle import distributed

        self._distributed, self._group = distributed, group
        self._split = group is not False and distributed.get_world_size(group) > 1

    def gathered(self, own: Any) -> list[Any]:
        found = [] if self._split else [own]
        if self._split:
            self._distributed.all_gather_object(found, own, self._group)
        return found

    @property
    def rank(self) -> int:
        return int(self._distributed.get_rank(self._group)) if self._split else 0

    def combined(self, own: Tensor, op: str) -> Any:
        """Over all ranks. Each rank's gradient reaches its own part."""
        if not self._split:
            return own
        whole = own.detach().clone()
        self._distributed.all_reduce(whole, getattr(self._distributed.ReduceOp, op), self._group)
        return whole + (own - own.detach())


@follows_inputs
def margin_cross_entropy(
    logits: Tensor, label: Tensor, margin1: float = 1.0, margin2: float = 0.5, margin3: float = 0.0,
    scale: float = 64.0, group: Any = None, return_softmax: bool = False, reduction: str | None = "mean",
) -> Any:  # fmt: skip
    """The cross entropy of scaled cosines, with the label's made `cos(margin1 * angle + margin2) - margin3`.

    The ranks of `group` each hold the logits of some classes, in rank order, and all the labels.
    """
    label, classes = row_labels("margin_cross_entropy", logits, label), logits._shape[1]
    shards = _Shards(group)
    counts = shards.gathered(classes)
    label = ids_below("margin_cross_entropy", "labels", label, sum(counts))
    labelled = label[:, None] == arange(classes) + sum(counts[: shards.rank])
    wide = widened(logits)
    cosine = labelled.where(wide, 0).sum(1, keepdim=True)
    if (margin1, margin2) != (1, 0):
        edge = 1 - finfo(wide.dtype).eps / 2  # at 1, the angle has no finite slope
        cosine = (margin1 * cosine.clip(-edge, edge).acos() + margin2).cos()
    scores = labelled.where(cosine - margin3, wide) * scale
    scores = scores - shards.combined(scores.detach().max(1, keepdim=True), "MAX")
    total = shards.combined(scores.exp().sum(1, keepdim=True), "SUM")
    losses = total.log() - shards.combined(labelled.where(scores, 0).sum(1, keepdim=True), "SUM")
    loss = converted(reduced("margin_cross_entropy", losses, reduction or "none"), logits.dtype)
    return (loss, converted(scores.exp() / total, logits.dtype)) if return_softmax else loss


@follows_inputs
def class_center_sample(
    label: Tensor, num_classes: int, num_samples: int, group: Any = None
) -> tuple[Tensor, Tensor]:
    """The labels renumbered, and the classes kept: all that occur, then random others up to `num_samples`.

    The ranks of `group` each sample `num_classes` of their own, and the new labels count through them all.
    """
    return sampled_classes(label, num_classes, num_samples, group, 0)


def sampled_classes(
    label: Tensor, num_classes: int, num_samples: int, group: Any, seed: int
) -> tuple[Tensor, Tensor]:
    shape_of("class_center_sample", label, 1)
    if not 0 < num_samples <= num_classes:
        raise ValueError(
            f"class_center_sample: num_samples must be from 1 to {num_classes}, not {num_samples}"
        )
    shards, ids = _Shards(group), label.numpy()
    starts = np.cumsum([0, *shards.gathered(num_classes)])
    if ((ids < 0) | (ids >= starts[-1])).any():
        raise ValueError(f"class_center_sample: labels must be from 0 to {starts[-1] - 1}")
    present, others = (
        np.unique(ids),
        draw_order(num_classes, dtypes.int64, seed).numpy() + starts[shards.rank],
    )
    present = present[np.isin(present, others)]
    kept = np.concatenate([present, others[~np.isin(others, present)]])[: max(num_samples, len(present))]
    places = np.zeros(starts[-1], ids.dtype)
    everywhere = np.concatenate(shards.gathered(kept))
    places[everywhere] = np.arange(len(everywhere))
    return to_tensor(places[ids]), to_tensor(kept - starts[shards.rank], label.dtype)
