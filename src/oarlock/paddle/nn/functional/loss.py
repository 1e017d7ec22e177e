"""Loss functions. `reduction` is "mean", "sum" or "none"."""

from __future__ import annotations

from oarlock.graph import sizes
from oarlock.ops import activation, arithmetic, elementwise, loss
from oarlock.ops.reduction import mean, sum_
from oarlock.paddle._arguments import axis_of, choice, shape_of
from oarlock.paddle._dispatch import call, reshaped
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.functional.activation import softmax

__all__ = [
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "cross_entropy", "kl_div", "l1_loss",
    "log_loss", "margin_ranking_loss", "mse_loss", "nll_loss", "smooth_l1_loss", "softmax_with_cross_entropy",
]  # fmt: skip

REDUCTIONS = ("mean", "sum", "none")


def _reduced(name: str, losses: Tensor, reduction: str, weight: Tensor | None = None) -> Tensor:
    choice(name, "reduction", reduction, REDUCTIONS)
    if weight is not None:
        losses = losses * weight
    if reduction == "none":
        return losses
    return call(mean if reduction == "mean" else sum_, losses, axis=tuple(range(losses.ndim)), keepdim=False)


def cross_entropy(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    soft_label: bool = False,
    axis: int = -1,
    use_softmax: bool = True,
    label_smoothing: float = 0.0,
    name: str | None = None,
) -> Tensor:
    """The negative log-likelihood of the labels, from logits, or without `use_softmax` from probabilities.

    Rows labelled `ignore_index` add no loss. If it is negative, an unweighted mean still counts them.
    """
    if label_smoothing:
        if not 0 <= label_smoothing <= 1:
            raise ValueError(f"cross_entropy: label_smoothing must be from 0 to 1, not {label_smoothing}")
        soft_label = sizes.shapes_agree(shape_of("cross_entropy", label), shape_of("cross_entropy", input))
    return call(
        loss.cross_entropy, input, label, weight,
        axis=axis_of("cross_entropy", input, axis), ignore_index=ignore_index, reduction=reduction,
        soft_label=soft_label, use_softmax=use_softmax, smoothing=label_smoothing,
    )  # fmt: skip


def softmax_with_cross_entropy(
    logits: Tensor,
    label: Tensor,
    soft_label: bool = False,
    ignore_index: int = -100,
    numeric_stable_mode: bool = True,
    return_softmax: bool = False,
    axis: int = -1,
) -> Tensor | tuple[Tensor, Tensor]:
    """The unreduced `cross_entropy`, with `axis` kept at length 1. It is always computed the stable way."""
    axis = axis_of("softmax_with_cross_entropy", logits, axis)
    losses = cross_entropy(logits, label, None, ignore_index, "none", soft_label, axis)
    losses = reshaped(losses, *logits._shape[:axis], 1, *logits._shape[axis + 1 :])
    return (losses, softmax(logits, axis)) if return_softmax else losses


def nll_loss(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """Minus the log-probability of each label, with the classes along axis 1."""
    return call(loss.nll_loss, input, label, weight, ignore_index=ignore_index, reduction=reduction)


def mse_loss(input: Tensor, label: Tensor, reduction: str = "mean", name: str | None = None) -> Tensor:
    """The squared error."""
    return _reduced("mse_loss", call(arithmetic.square, input - label), reduction)


def l1_loss(input: Tensor, label: Tensor, reduction: str = "mean", name: str | None = None) -> Tensor:
    """The absolute error."""
    return _reduced("l1_loss", call(elementwise.abs_, input - label), reduction)


def smooth_l1_loss(
    input: Tensor,
    label: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    is_huber: bool = True,
    name: str | None = None,
) -> Tensor:
    """Half the squared error up to `delta`, and linear beyond. Without `is_huber`, divided by `delta`."""
    if delta < 0 or (delta == 0 and not is_huber):
        raise ValueError(f"smooth_l1_loss: delta must be positive, not {delta}")
    losses = call(loss.huber_loss, input, label, delta=float(delta))
    return _reduced("smooth_l1_loss", losses if is_huber else losses / delta, reduction)


def binary_cross_entropy(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """The cross entropy of probabilities, whose logarithms are kept above -100."""
    return _reduced("binary_cross_entropy", call(loss.bce_loss, input, label), reduction, weight)


def binary_cross_entropy_with_logits(
    logit: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The cross entropy of `sigmoid(logit)`. `pos_weight` scales the term of the positive class."""
    losses = call(loss.bce_with_logits, logit, label, pos_weight)
    return _reduced("binary_cross_entropy_with_logits", losses, reduction, weight)


def kl_div(
    input: Tensor, label: Tensor, reduction: str = "mean", log_target: bool = False, name: str | None = None
) -> Tensor:
    """`label * (log(label) - input)`. Reduction "batchmean" divides the sum by the batch size."""
    choice("kl_div", "reduction", reduction, (*REDUCTIONS, "batchmean"))
    if shape_of("kl_div", input) == shape_of("kl_div", label) and input.dtype is not label.dtype:
        input, label = input.astype("float64"), label.astype("float64")
    losses = call(loss.kldiv_loss, input, label, log_target=bool(log_target))
    if reduction == "batchmean":
        return _reduced("kl_div", losses, "sum") / (*input._shape, 1)[0]
    return _reduced("kl_div", losses, reduction)


def log_loss(input: Tensor, label: Tensor, epsilon: float = 0.0001, name: str | None = None) -> Tensor:
    """The unreduced cross entropy of probabilities, with `epsilon` added inside both logarithms."""
    if not sizes.shapes_agree(shape_of("log_loss", input), shape_of("log_loss", label)):
        raise ValueError(f"log_loss: shapes differ: input is {input._type}, label is {label._type}")
    return call(loss.log_loss, input, label, epsilon=float(epsilon))


def margin_ranking_loss(
    input: Tensor,
    other: Tensor,
    label: Tensor,
    margin: float = 0.0,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """How far `input` falls short of leading `other` by `margin`, or of trailing it where the label is -1."""
    return _reduced("margin_ranking_loss", call(activation.relu, (other - input) * label + margin), reduction)
