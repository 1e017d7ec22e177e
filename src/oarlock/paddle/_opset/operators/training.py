"""Losses, metrics and the handling of gradients, which operator tests and devices' tables name."""

from __future__ import annotations

from typing import Any

from oarlock import paddle
from oarlock.ops import loss
from oarlock.paddle._core.call import call, converted, widened
from oarlock.paddle._opset.schema import Legacy, f32, i32, i64, legacy_only, operator, plain
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.metric.metrics import scored
from oarlock.paddle.nn import clip, functional as F

plain(1, squared_l2_norm=clip._squared_l2_norm)


@operator()
def cross_entropy_with_softmax(
    x: Tensor, label: Tensor, *, soft_label: bool = False, use_softmax: bool = True,
    numeric_stable_mode: bool = True, ignore_index: i32 = -100, axis: i32 = -1,
) -> Any:  # fmt: skip
    settings = {"ignore_index": ignore_index, "soft_label": soft_label, "use_softmax": use_softmax}
    losses = call(
        loss.cross_entropy, x, label, None, axis=axis % x.ndim, reduction="none", smoothing=0.0, **settings
    )
    return F.softmax(x, axis) if use_softmax else x.clone(), losses


@operator()
def sigmoid_cross_entropy_with_logits(
    x: Tensor, label: Tensor, weight: Any, *, normalize: bool = False, ignore_index: i32 = -100
) -> Any:
    """`weight` multiplies the whole log term, unlike the functional form's `pos_weight`."""
    if weight is None:
        losses = call(loss.bce_with_logits, x, label, None)
    else:
        logit = widened(x)
        log_term = call(loss.bce_with_logits, logit, paddle.ones_like(logit), None)
        target, weight = converted(label, logit.dtype), converted(weight, logit.dtype)
        losses = converted((1 - target) * logit + weight * log_term, x.dtype)
    counted = label != ignore_index
    losses = paddle.where(counted, losses, 0)
    return losses / converted(counted.sum().clip(1), x.dtype) if normalize else losses


@operator()
def bce_loss(x: Tensor, label: Tensor) -> Any:
    return call(loss.bce_loss, x, label)


@operator()
def huber_loss(x: Tensor, label: Tensor, *, delta: f32 = 1.0) -> Any:
    return call(loss.huber_loss, x, label, delta=delta), label - x


@operator()
def kldiv_loss(x: Tensor, label: Tensor, *, reduction: str = "mean", log_target: bool = False) -> Any:
    return F.kl_div(x, label, reduction, log_target)


@operator()
def log_loss(x: Tensor, label: Tensor, *, epsilon: f32 = 1e-4) -> Any:
    return F.log_loss(x, label, epsilon)


@operator()
def nll_loss(
    x: Tensor, label: Tensor, weight: Any, *, ignore_index: i64 = -100, reduction: str = "mean"
) -> Any:
    def total_weight() -> Any:
        if reduction == "none":
            return paddle.zeros([], x.dtype)
        return F.nll_loss(paddle.full_like(x, -1), label, weight, ignore_index, "sum")

    return F.nll_loss(x, label, weight, ignore_index, reduction), total_weight


@operator()
def label_smooth(label: Tensor, prior: Any, *, epsilon: f32 = 0.0) -> Any:
    return F.label_smooth(label, prior, epsilon)


@operator()
def clip_by_norm(x: Tensor, *, max_norm: f32) -> Any:
    return clip.clip_by_norm(x, max_norm)


@operator()
def accuracy(_: Tensor, guesses: Tensor, label: Tensor) -> Any:
    return scored(guesses, label)


@legacy_only
def check_finite_and_unscale(gradients: list[Tensor], scale: Tensor) -> Any:
    finite = paddle.stack([x.isfinite().all() for x in gradients]).all()
    return [converted(widened(x) / scale.reshape([]), x.dtype) for x in gradients], ~finite.reshape([1])


@legacy_only
def update_loss_scaling(
    gradients: list[Tensor], failed: Tensor, scale: Tensor, good: Tensor, bad: Tensor, stop: Any, *,
    incr_every_n_steps: Legacy, decr_every_n_nan_or_inf: Legacy, incr_ratio: Legacy, decr_ratio: Legacy,
) -> Any:  # fmt: skip
    """`good` and `bad` count the steps in a row without and with an overflow."""
    goods, bads = paddle.where(failed, 0, good + 1), paddle.where(failed, bad + 1, 0)
    grows, shrinks = goods == incr_every_n_steps, bads == decr_every_n_nan_or_inf
    moved = paddle.where(grows & (scale * incr_ratio).isfinite(), scale * incr_ratio, scale)
    moved = paddle.where(shrinks, (scale * decr_ratio).clip(1), moved)
    new = moved, paddle.where(grows, 0, goods), paddle.where(shrinks, 0, bads)
    state = [paddle.where(paddle.to_tensor(stop, "bool"), *pair) for pair in zip((scale, good, bad), new)]
    return [paddle.where(failed.reshape([]), 0, x) for x in gradients], *state


@operator()
def hinge_loss(x: Tensor, label: Tensor) -> Any:
    return F.relu(1 - x * (2 * label - 1))


@operator()
def identity_loss(x: Tensor, *, reduction: i32 = 1) -> Any:
    return {0: x.sum, 1: x.mean, 2: x.clone}[reduction]()


@legacy_only
def cross_entropy(x: Tensor, label: Tensor, *, soft_label: bool = False, ignore_index: i32 = -100) -> Any:
    """Of probabilities. The second result is each label's own."""
    if soft_label:
        return -(label * x.log()).sum(-1, keepdim=True)
    shape, label = label._shape, label.reshape([*x._shape[:-1], 1])
    counted = label != ignore_index
    own = x.take_along_axis(paddle.where(counted, label, 0), -1)
    return -paddle.where(counted, own, 1).log().reshape(shape), paddle.where(counted, own, 0)
