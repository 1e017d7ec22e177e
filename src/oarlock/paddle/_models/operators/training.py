"""Losses and optimizer steps, which operator tests and devices' tables name."""

from __future__ import annotations

from typing import Any

from oarlock import paddle
from oarlock.graph import dtypes
from oarlock.ops import loss, optimizers
from oarlock.paddle._dispatch import Scalar, call, call_many, converted
from oarlock.paddle._models.spellings import Legacy, f32, i32, i64, number, spelled
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn import functional as F


@spelled("softmax_with_cross_entropy(Logits, Label) -> Softmax, Loss")
def cross_entropy_with_softmax(
    x: Tensor, label: Tensor, *, soft_label: bool = False, use_softmax: bool = True,
    ignore_index: i32 = -100, axis: i32 = -1,
) -> Any:  # fmt: skip
    settings = {"ignore_index": ignore_index, "soft_label": soft_label, "use_softmax": use_softmax}
    losses = call(
        loss.cross_entropy, x, label, None, axis=axis % x.ndim, reduction="none", smoothing=0.0, **settings
    )
    return F.softmax(x, axis) if use_softmax else x.clone(), losses


@spelled("sigmoid_cross_entropy_with_logits(X, Label, pos_weight)")
def sigmoid_cross_entropy_with_logits(
    x: Tensor, label: Tensor, weight: Any, *, normalize: bool = False, ignore_index: i32 = -100
) -> Any:
    counted = label != ignore_index
    losses = paddle.where(counted, call(loss.bce_with_logits, x, label, weight), 0)
    return losses / converted(counted.sum().clip(1), x.dtype) if normalize else losses


@spelled("bce_loss(X, Label)")
def bce_loss(x: Tensor, label: Tensor) -> Any:
    return call(loss.bce_loss, x, label)


@spelled("huber_loss(X, Y) -> Out, Residual")
def huber_loss(x: Tensor, label: Tensor, *, delta: f32) -> Any:
    return call(loss.huber_loss, x, label, delta=delta), label - x


@spelled("kldiv_loss(X, Target) -> Loss")
def kldiv_loss(x: Tensor, label: Tensor, *, reduction: str = "mean", log_target: bool = False) -> Any:
    return F.kl_div(x, label, reduction, log_target)


@spelled("log_loss(Predicted, Labels) -> Loss")
def log_loss(x: Tensor, label: Tensor, *, epsilon: f32 = 1e-4) -> Any:
    return F.log_loss(x, label, epsilon)


@spelled("nll_loss(X, Label, Weight)")
def nll_loss(
    x: Tensor, label: Tensor, weight: Any, *, ignore_index: i64 = -100, reduction: str = "mean"
) -> Any:
    return F.nll_loss(x, label, weight, ignore_index, reduction)


@spelled("label_smooth(X, PriorDist)")
def label_smooth(label: Tensor, prior: Any, *, epsilon: f32 = 0.0) -> Any:
    return F.label_smooth(label, prior, epsilon)


@spelled("squared_l2_norm(X)")
def squared_l2_norm(x: Tensor) -> Any:
    return (x * x).sum().reshape([1])


@spelled("clip_by_norm(X)")
def clip_by_norm(x: Tensor, *, max_norm: f32) -> Any:
    return x * (max_norm / (x * x).sum().sqrt().clip(max_norm))


def _beside(param: Tensor, *numbers: Any) -> list[Any]:
    """Operands of an optimizer's step, in the dtype of its arithmetic."""
    wide = dtypes.accumulator(param.dtype)
    return [converted(x.reshape([]), wide) if isinstance(x, Tensor) else Scalar(x, wide) for x in numbers]


@spelled("sgd(Param, Grad, LearningRate) -> ParamOut", named=False)
def sgd(param: Tensor, grad: Tensor, rate: Tensor) -> Any:
    return call(optimizers.sgd, param, grad, *_beside(param, rate), None, None)


@spelled("momentum(Param, Grad, Velocity, LearningRate) -> ParamOut, VelocityOut", named=False)
def momentum(
    param: Tensor, grad: Tensor, velocity: Tensor, rate: Tensor, *, mu: Legacy, use_nesterov: Legacy = False,
    regularization_method: Legacy = "", regularization_coeff: Legacy = 0.0, rescale_grad: Legacy = 1.0,
) -> Any:  # fmt: skip
    decay = regularization_coeff if regularization_method == "l2_decay" else 0
    rate, *factors = _beside(param, rate, decay, mu, rescale_grad)
    return tuple(
        call_many(optimizers.momentum, param, grad, rate, None, *factors, velocity, use_nesterov=use_nesterov)
    )


_ADAM = (
    "(Param, Grad, LearningRate, Moment1, Moment2, Beta1Pow, Beta2Pow, Beta1Tensor|beta1, Beta2Tensor|beta2,"
    " EpsilonTensor|epsilon) -> ParamOut, Moment1Out, Moment2Out, Beta1PowOut, Beta2PowOut"
)


@spelled(f"adam{_ADAM}", f"adamw{_ADAM}", named=False)
def adam(
    param: Tensor, grad: Tensor, rate: Tensor, *state: Any, coeff: Legacy = 0.01, with_decay: Legacy = False,
    lr_ratio: Legacy = 1.0,
) -> Any:  # fmt: skip
    moments, powers = state[:2], state[2:4]
    defaults = {"beta1": 0.9, "beta2": 0.999, "epsilon": 1e-8}
    settings = {
        key: x if given is None else float(number(given))
        for (key, x), given in zip(defaults.items(), state[4:])
    }
    rate, *numbers = _beside(param, rate * lr_ratio, coeff, *powers)
    op, numbers = (optimizers.adamw, numbers) if with_decay else (optimizers.adam, numbers[1:])
    results = call_many(op, param, grad, rate, None, None, *numbers, *moments, None, **settings)
    return *results, powers[0] * settings["beta1"], powers[1] * settings["beta2"]
