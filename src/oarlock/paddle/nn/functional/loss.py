"""Likelihoods and errors as loss functions. `reduction` is "mean", "sum" or "none"."""

from __future__ import annotations

import math

from oarlock.graph import sizes
from oarlock.ops import arithmetic, elementwise, loss
from oarlock.ops.reduction import mean, sum_
from oarlock.paddle._core.arguments import Name, axis_of, choice, shape_of
from oarlock.paddle._core.call import as_constant, call, converted, reshaped
from oarlock.paddle._core.checks import ensured
from oarlock.paddle._core.dtypes import finfo
from oarlock.paddle._core.publish import public
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.functional.activation import log_sigmoid, sigmoid, softmax
from oarlock.paddle.nn.functional.input import one_hot

__all__ = [
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "cross_entropy", "dice_loss",
    "gaussian_nll_loss", "kl_div", "l1_loss", "log_loss", "mse_loss", "multi_label_soft_margin_loss",
    "nll_loss", "poisson_nll_loss", "sigmoid_focal_loss", "smooth_l1_loss", "soft_margin_loss",
    "softmax_with_cross_entropy", "square_error_cost",
]  # fmt: skip

REDUCTIONS = ("mean", "sum", "none")


def reduced(name: str, losses: Tensor, reduction: str, weight: Tensor | None = None) -> Tensor:
    choice(name, "reduction", reduction, REDUCTIONS)
    if weight is not None:
        losses = losses * weight
    if reduction == "none":
        return losses
    return call(mean if reduction == "mean" else sum_, losses, axis=tuple(range(losses.ndim)), keepdim=False)


def alike(name: str, **tensors: Tensor) -> None:
    """Refuses tensors of different shapes, which would broadcast into a wrong loss."""
    first, *rest = (shape_of(name, x) for x in tensors.values())
    if not all(sizes.shapes_agree(first, shape) for shape in rest):
        raise ValueError(
            f"{name}: shapes differ: " + ", ".join(f"{k} is {x._type}" for k, x in tensors.items())
        )


@public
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
    """The negative log-likelihood of class labels, from logits.

        loss = -log_softmax(input, axis)[label]              for integer labels
        loss = -sum(label * log_softmax(input, axis))        with `soft_label`

    The classes lie along `axis`, which is the last by default: give `axis=1` for `[N, C, H, W]` logits.
    Integer labels have the shape of `input` without that axis, or with it at length 1. Soft labels have the
    shape of `input`.

    - `weight` is `[C]`, and multiplies each loss by its class's weight. A soft label weighs
      `sum(label * weight)`.
    - `ignore_index` is an integer label that adds no loss.
    - `reduction` is "mean", "sum" or "none". The mean divides by the sum of the weights, or without them by
      the number of labels that are not ignored. As in Paddle, it counts the ignored ones too if
      `ignore_index` is negative, as it is by default, and there is no `weight`.
    - `use_softmax=False` takes probabilities in place of logits.
    - `label_smoothing` makes the target `(1 - label_smoothing) * target + label_smoothing / C`.

    >>> logits = paddle.zeros([2, 4])  # each label's loss is log(4)
    >>> round(F.cross_entropy(logits, paddle.to_tensor([3, 255]), ignore_index=255).item(), 4)
    1.3863
    >>> round(F.cross_entropy(logits, paddle.to_tensor([3, -100])).item(), 4)
    0.6931
    """
    if label_smoothing:
        if not 0 <= label_smoothing <= 1:
            raise ValueError(f"cross_entropy: label_smoothing must be from 0 to 1, not {label_smoothing}")
        # The shapes decide. Where unknown sizes leave that open, integers are taken to be classes.
        shapes = shape_of("cross_entropy", label), shape_of("cross_entropy", input)
        soft_label = label.ndim == input.ndim and (
            sizes.shapes_agree(*shapes)
            if label.is_floating_point()
            else all(map(sizes.surely_equal, *shapes))
        )
    return call(
        loss.cross_entropy, input, as_constant(label), weight,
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
    """`-weight[label] * input[n, label]`, where `input` holds log-probabilities.

    `input` is `[N, C, ...]`, `label` is `[N, ...]`, and `weight` is `[C]`, or else ones. Labels equal to
    `ignore_index` add no loss. `reduction` is "mean", "sum" or "none", and the mean divides by the sum of the
    other labels' weights.
    """
    return call(
        loss.nll_loss, input, label, as_constant(weight), ignore_index=ignore_index, reduction=reduction
    )


def square_error_cost(input: Tensor, label: Tensor) -> Tensor:
    """The unreduced squared error."""
    return call(arithmetic.square, input - label)


def mse_loss(input: Tensor, label: Tensor, reduction: str = "mean", name: str | None = None) -> Tensor:
    """The squared error, `(input - label) ** 2`.

    The two broadcast, so `[N, 1]` against `[N]` compares every pair. `reduction` is "mean" or "sum" over all
    elements, or "none".
    """
    return reduced("mse_loss", square_error_cost(input, label), reduction)


def l1_loss(input: Tensor, label: Tensor, reduction: str = "mean", name: str | None = None) -> Tensor:
    """The absolute error, `abs(input - label)`.

    The two broadcast, so `[N, 1]` against `[N]` compares every pair. `reduction` is "mean" or "sum" over all
    elements, or "none".
    """
    return reduced("l1_loss", call(elementwise.abs_, input - label), reduction)


def smooth_l1_loss(
    input: Tensor,
    label: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    is_huber: bool = True,
    name: str | None = None,
) -> Tensor:
    """Huber's loss: quadratic for small errors, and linear for large ones.

        error = abs(input - label)
        loss = error**2 / 2                     where error <= delta
        loss = delta * (error - delta / 2)      elsewhere

    `is_huber=False` divides it by `delta`, which gives PyTorch's smooth L1 loss. `reduction` is "mean" or
    "sum" over all elements, or "none".
    """
    if delta < 0 or (delta == 0 and not is_huber):
        raise ValueError(f"smooth_l1_loss: delta must be positive, not {delta}")
    losses = call(loss.huber_loss, input, label, delta=float(delta))
    return reduced("smooth_l1_loss", losses if is_huber else losses / delta, reduction)


def binary_cross_entropy(
    input: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    name: str | None = None,
) -> Tensor:
    """The cross entropy of probabilities against labels from 0 to 1, of the same shape.

        loss = -weight * (label * log(input) + (1 - label) * log(1 - input))

    The logarithms are kept above -100. `weight` broadcasts, and does not change the mean's divisor.
    `reduction` is "mean" or "sum" over all elements, or "none".
    """
    return reduced("binary_cross_entropy", call(loss.bce_loss, input, as_constant(label)), reduction, weight)


def binary_cross_entropy_with_logits(
    logit: Tensor,
    label: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
    name: str | None = None,
) -> Tensor:
    """The cross entropy of `p = sigmoid(logit)` against labels from 0 to 1, without overflow.

        loss = -weight * (pos_weight * label * log(p) + (1 - label) * log(1 - p))

    `logit` and `label` have one shape, to which both weights broadcast. They do not change the mean's
    divisor. As in Paddle, a label of -100 adds no loss. `reduction` is "mean" or "sum" over all elements, or
    "none".
    """
    losses = call(loss.bce_with_logits, logit, as_constant(label), as_constant(pos_weight))
    losses = (label != -100).where(losses, 0)
    return reduced("binary_cross_entropy_with_logits", losses, reduction, weight)


def kl_div(
    input: Tensor, label: Tensor, reduction: str = "mean", log_target: bool = False, name: str | None = None
) -> Tensor:
    """The Kullback-Leibler divergence, `label * (log(label) - input)`.

    `input` holds log-probabilities. `label` holds probabilities, or with `log_target` their logarithms.
    `reduction` is "mean" or "sum" over all elements, or "none". "batchmean" divides the sum by the batch
    size, which gives the mean divergence of the rows.
    """
    choice("kl_div", "reduction", reduction, (*REDUCTIONS, "batchmean"))
    shapes = shape_of("kl_div", input), shape_of("kl_div", label)
    if input.dtype is not label.dtype and sizes.shapes_agree(*shapes):
        input, label = input.astype("float64"), label.astype("float64")
    losses = call(loss.kldiv_loss, input, as_constant(label), log_target=bool(log_target))
    if reduction == "batchmean":
        return reduced("kl_div", losses, "sum") / (*input._shape, 1)[0]
    return reduced("kl_div", losses, reduction)


def log_loss(input: Tensor, label: Tensor, epsilon: float = 0.0001, name: str | None = None) -> Tensor:
    """The unreduced cross entropy of probabilities, with `epsilon` added inside both logarithms."""
    alike("log_loss", input=input, label=label)
    return call(loss.log_loss, input, as_constant(label), epsilon=float(epsilon))


def sigmoid_focal_loss(
    logit: Tensor, label: Tensor, normalizer: Tensor | None = None, alpha: float = 0.25, gamma: float = 2.0,
    reduction: str = "sum", name: Name = None,
) -> Tensor:  # fmt: skip
    """The cross entropy of `sigmoid(logit)`, times the chance of a wrong answer to the power `gamma`.

    Positives weigh `alpha`, and negatives `1 - alpha`.
    """
    alike("sigmoid_focal_loss", logit=logit, label=label)
    wrong = label * sigmoid(-logit) + (1 - label) * sigmoid(logit)
    focus = wrong.clip(finfo(wrong.dtype).tiny) ** gamma  # at 0, a power below 1 has no finite slope
    losses = (
        binary_cross_entropy_with_logits(logit, label, None, "none")
        * (alpha * label + (1 - alpha) * (1 - label))
        * focus
    )
    if normalizer is not None:
        shape_of("sigmoid_focal_loss", normalizer, 0, 1)
        losses = losses / normalizer
    return reduced("sigmoid_focal_loss", losses, reduction)


def soft_margin_loss(input: Tensor, label: Tensor, reduction: str = "mean", name: Name = None) -> Tensor:
    """The logistic loss, for labels of 1 and -1."""
    alike("soft_margin_loss", input=input, label=label)
    return reduced("soft_margin_loss", -log_sigmoid(input * converted(label, input.dtype)), reduction)


def multi_label_soft_margin_loss(
    input: Tensor, label: Tensor, weight: Tensor | None = None, reduction: str = "mean", name: Name = None
) -> Tensor:
    """The cross entropy of `sigmoid(input)`, averaged over the classes on the last axis."""
    alike("multi_label_soft_margin_loss", input=input, label=label)
    losses = call(loss.bce_with_logits, input, converted(label, input.dtype), None)
    losses = losses if weight is None else losses * weight
    return reduced("multi_label_soft_margin_loss", losses.mean(-1), reduction)


def dice_loss(input: Tensor, label: Tensor, epsilon: float = 1e-05, name: Name = None) -> Tensor:
    """1 less each sample's Dice overlap, averaged. The last axis holds probabilities, or one class id."""
    if input.ndim < 2 or not sizes.shapes_agree(shape_of("dice_loss", label), (*input._shape[:-1], 1)):
        raise ValueError(f"dice_loss: a {label._type} label is not a column of ids for a {input._type} input")
    wanted = converted(one_hot(label.squeeze(-1), input._shape[-1]), input.dtype)
    shared, total = (x.flatten(1).sum(1) for x in (input * wanted, input + wanted))
    return reduced("dice_loss", 1 - 2 * shared / (total + epsilon), "mean")


def poisson_nll_loss(
    input: Tensor, label: Tensor, log_input: bool = True, full: bool = False, epsilon: float = 1e-08,
    reduction: str = "mean", name: Name = None,
) -> Tensor:  # fmt: skip
    """For counts whose rate, or its logarithm, is `input`. `full` adds Stirling's `log(label!)`."""
    if epsilon <= 0:
        raise ValueError(f"poisson_nll_loss: epsilon must be positive, not {epsilon}")
    alike("poisson_nll_loss", input=input, label=label)
    label = converted(label, input.dtype)
    losses = input.exp() - label * input if log_input else input - label * (input + epsilon).log()
    if full:
        count = label.clip(1)
        stirling = count * count.log() - count + (2 * math.pi * count).log() / 2
        losses = losses + (label > 1).where(stirling, 0)
    return reduced("poisson_nll_loss", losses, reduction)


def gaussian_nll_loss(
    input: Tensor, label: Tensor, variance: Tensor, full: bool = False, epsilon: float = 1e-06,
    reduction: str = "mean", name: Name = None,
) -> Tensor:  # fmt: skip
    """For normal labels with mean `input`. `variance` may lack the last axis, and is at least `epsilon`."""
    if len(shape_of("gaussian_nll_loss", variance)) == input.ndim - 1:
        variance = variance.unsqueeze(-1)
    variance = ensured(variance, ~(variance < 0), "gaussian_nll_loss: a variance is negative").clip(epsilon)
    losses = variance.log() + square_error_cost(input, label) / variance + full * math.log(2 * math.pi)
    return reduced("gaussian_nll_loss", losses / 2, reduction)
