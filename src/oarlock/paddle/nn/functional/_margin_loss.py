"""Losses that keep scores or embeddings a margin apart."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from oarlock.graph import sizes
from oarlock.paddle._core.arguments import Name, row_labels, shape_of
from oarlock.paddle._core.call import converted
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.functional.activation import relu
from oarlock.paddle.nn.functional.distance import pairwise_distance
from oarlock.paddle.nn.functional.input import one_hot
from oarlock.paddle.nn.functional.loss import alike, cross_entropy, reduced

__all__ = [
    "cosine_embedding_loss", "hinge_embedding_loss", "margin_ranking_loss", "multi_label_margin_loss",
    "multi_margin_loss", "npair_loss", "triplet_margin_loss", "triplet_margin_with_distance_loss",
]  # fmt: skip

Distance = Callable[[Tensor, Tensor], Tensor]


def margin_ranking_loss(
    input: Tensor,
    other: Tensor,
    label: Tensor,
    margin: float = 0.0,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """How far `input` falls short of leading `other` by `margin`, or of trailing it where the label is -1."""
    return reduced("margin_ranking_loss", relu((other - input) * label + margin), reduction)


def _by_sign(label: Tensor, near: Tensor, far: Tensor) -> Any:
    return (label == 1).where(near, (label == -1).where(far, 0))


def hinge_embedding_loss(
    input: Tensor, label: Tensor, margin: float = 1.0, reduction: str = "mean", name: Name = None
) -> Tensor:
    """The distance `input` where the label is 1, and how far it is below `margin` where that is -1."""
    return reduced("hinge_embedding_loss", _by_sign(label, input, relu(margin - input)), reduction)


def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    label: Tensor,
    margin: float = 0,
    reduction: str = "mean",
    name: Name = None,
) -> Tensor:
    """How far each pair's cosine is below 1 where the label is 1, and above `margin` where it is -1."""
    shape_of("cosine_embedding_loss", input2, len(shape_of("cosine_embedding_loss", input1, 1, 2)))
    shape_of("cosine_embedding_loss", label, 0, 1)
    first, second = (x / (x.square().sum(-1, keepdim=True) + 1e-12).sqrt() for x in (input1, input2))
    cosine = (first * second).sum(-1)
    return reduced("cosine_embedding_loss", _by_sign(label, 1 - cosine, relu(cosine - margin)), reduction)


def _triplet(
    name: str,
    input: Tensor,
    positive: Tensor,
    negative: Tensor,
    distance: Distance,
    margin: float,
    swap: bool,
) -> Tensor:
    if margin < 0:
        raise ValueError(f"{name}: margin must not be negative, but is {margin}")
    alike(name, input=input, positive=positive, negative=negative)
    far = distance(input, negative)
    if swap:
        far = far.minimum(distance(positive, negative))
    return relu(distance(input, positive) - far + margin)


def triplet_margin_loss(
    input: Tensor, positive: Tensor, negative: Tensor, margin: float = 1.0, p: float = 2,
    epsilon: float = 1e-06, swap: bool = False, reduction: str = "mean", name: Name = None,
) -> Tensor:  # fmt: skip
    """How far `positive` is from being `margin` nearer to `input` than `negative` is, in the `p`-norm.

    With `swap`, the negative's distance is to the nearer of the other two.
    """
    title, distance = "triplet_margin_loss", functools.partial(pairwise_distance, p=p, epsilon=epsilon)
    return reduced(title, _triplet(title, input, positive, negative, distance, margin, swap), reduction)


def triplet_margin_with_distance_loss(
    input: Tensor, positive: Tensor, negative: Tensor, distance_function: Distance | None = None,
    margin: float = 1.0, swap: bool = False, reduction: str = "mean", name: Name = None,
) -> Tensor:  # fmt: skip
    """`triplet_margin_loss` for any distance, by default the Euclidean."""
    title, distance = "triplet_margin_with_distance_loss", distance_function or pairwise_distance
    return reduced(title, _triplet(title, input, positive, negative, distance, margin, swap), reduction)


def multi_margin_loss(
    input: Tensor, label: Tensor, p: int = 1, margin: float = 1.0, weight: Tensor | None = None,
    reduction: str = "mean", name: Name = None,
) -> Tensor:  # fmt: skip
    """How far each other class comes within `margin` of the labelled one, to the power `p`, averaged."""
    label, classes = row_labels("multi_margin_loss", input, label), input._shape[1]
    hinges = relu(margin - input.take_along_axis(label[:, None], 1) + input) ** p
    losses = (one_hot(label, classes) == 0).where(hinges, 0).mean(1)
    if weight is not None and not sizes.maybe_equal(weight._type.size, classes):
        raise ValueError(f"multi_margin_loss: a {weight._type} weight does not fit {classes} classes")
    scale = None if weight is None else weight.flatten().gather(label)
    return reduced("multi_margin_loss", losses, reduction, scale)


def multi_label_margin_loss(
    input: Tensor, label: Tensor, reduction: str = "mean", name: Name = None
) -> Tensor:
    """The hinge loss of every listed class against every other. Each row's list ends at its first -1."""
    alike("multi_label_margin_loss", input=input, label=label)
    _, classes = shape_of("multi_label_margin_loss", input, 2)
    listed = (label == -1).astype(label.dtype).cumsum(1) == 0
    times = listed[:, :, None].where(one_hot(listed.where(label, 0), classes), 0).sum(1)
    hinges = relu(1 - input[:, :, None] + input[:, None]) * converted(times, input.dtype)[:, :, None]
    return reduced("multi_label_margin_loss", (times == 0).where(hinges.sum(1), 0).mean(1), reduction)


def npair_loss(anchor: Tensor, positive: Tensor, labels: Tensor, l2_reg: float = 0.002) -> Any:
    """The cross entropy of finding, by inner product, the positives that share each anchor's label."""
    alike("npair_loss", anchor=anchor, positive=positive)
    same = converted(labels.reshape([-1, 1]) == labels.reshape([1, -1]), anchor.dtype)
    finding = cross_entropy(anchor @ positive.T, same / same.sum(1, keepdim=True), soft_label=True)
    return finding + (anchor.square() + positive.square()).sum(1).mean() * (l2_reg / 4)
