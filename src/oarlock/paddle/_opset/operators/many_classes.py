"""Losses for very many classes."""

from __future__ import annotations

from typing import Any

import numpy as np

from oarlock import paddle
from oarlock.paddle._core.arguments import shape_of
from oarlock.paddle._opset.schema import f32, i32, i32s, legacy_only
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn import functional as F
from oarlock.paddle.nn.functional._many_classes import path_logits, sampled_classes

SAMPLERS = ("uniform", "log_uniform", "custom_dist")


def _group(ring_id: int, nranks: int) -> Any:
    return nranks > 1 and paddle.distributed.get_group(ring_id)


@legacy_only
def hierarchical_sigmoid(
    x: Tensor, label: Tensor, weight: Tensor, bias: Any, table: Any, code: Any, *, num_classes: i32 = 2
) -> Any:
    def soft_logits() -> Any:
        return F.softplus(path_logits(x, label, num_classes, weight, bias, table, code)[0])

    return F.hsigmoid_loss(x, label, num_classes, weight, bias, table, code), soft_logits


@legacy_only
def margin_cross_entropy(
    logits: Tensor, label: Tensor, *, ring_id: i32 = 0, nranks: i32 = 1, margin1: f32 = 1.0,
    margin2: f32 = 0.5, margin3: f32 = 0.0, scale: f32 = 64.0,
) -> Any:  # fmt: skip
    margins = margin1, margin2, margin3
    return F.margin_cross_entropy(logits, label, *margins, scale, _group(ring_id, nranks), True, None)


@legacy_only
def class_center_sample(
    label: Tensor, *, num_classes: i32, num_samples: i32, ring_id: i32 = 0, nranks: i32 = 1,
    fix_seed: bool = False, seed: i32 = 0,
) -> Any:  # fmt: skip
    fixed = abs(seed) + 1 if fix_seed else 0  # 0 would mean none
    return sampled_classes(label, num_classes, num_samples, _group(ring_id, nranks), fixed)


@legacy_only
def noise_contrast(
    x: Tensor, label: Tensor, weight: Tensor, bias: Any, sample_weight: Any, custom_dist: Any, *,
    num_total_classes: i32, num_neg_samples: i32 = 10, sampler: i32 = 0, seed: i32 = 0,
    custom_neg_classes: i32s = (),
) -> Any:  # fmt: skip
    """Each row's loss, the scores of its labels and then its noise, and those classes."""
    (rows, _), (_, labels) = shape_of("nce", x, 2), shape_of("nce", label, 2)
    ranks = np.arange(1, num_total_classes + 1)
    odds = np.asarray([ranks * 0 + 1, np.log1p(1 / ranks), custom_dist][sampler])
    if odds.shape != ranks.shape:
        raise ValueError(f"nce: custom_dist must have a probability for each of {num_total_classes} classes")
    if custom_neg_classes:
        noise = paddle.to_tensor(custom_neg_classes, "int64").expand([rows, -1])
    else:
        bounds = paddle.to_tensor(odds.cumsum()[:-1] / odds.sum(), "float32")
        shares = paddle.uniform([rows, num_neg_samples], "float32", 0, 1, seed)
        noise = paddle.searchsorted(bounds, shares, right=True)
    classes = paddle.concat([label.astype("int64"), noise], 1)
    logits = (weight[classes] * x[:, None]).sum(2) + (0 if bias is None else bias.flatten()[classes])
    expected = paddle.to_tensor(num_neg_samples * odds / odds.sum(), x.dtype)[classes]
    margins = F.log_sigmoid(logits) - expected.log()
    signed = paddle.concat([margins[:, :labels], -margins[:, labels:]], 1)
    losses = -F.log_sigmoid(signed).sum(1, keepdim=True)
    losses = losses if sample_weight is None else losses * sample_weight.reshape([-1, 1])
    return losses, lambda: F.sigmoid(logits), classes
