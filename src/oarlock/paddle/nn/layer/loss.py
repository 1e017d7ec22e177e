"""Loss functions as layers."""

from __future__ import annotations

from oarlock.paddle._core.arguments import Name, choice
from oarlock.paddle._core.publish import public
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn import functional as F
from oarlock.paddle.nn.functional._margin_loss import Distance
from oarlock.paddle.nn.functional.loss import REDUCTIONS
from oarlock.paddle.nn.layer._many_classes import AdaptiveLogSoftmaxWithLoss, HSigmoidLoss
from oarlock.paddle.nn.layer.layers import Layer

__all__ = [
    "AdaptiveLogSoftmaxWithLoss", "BCELoss", "BCEWithLogitsLoss", "CosineEmbeddingLoss", "CrossEntropyLoss",
    "GaussianNLLLoss", "HSigmoidLoss", "HingeEmbeddingLoss", "HuberLoss", "KLDivLoss", "L1Loss", "MSELoss",
    "MarginRankingLoss", "MultiLabelMarginLoss", "MultiLabelSoftMarginLoss", "MultiMarginLoss", "NLLLoss",
    "PoissonNLLLoss", "SmoothL1Loss", "SoftMarginLoss", "TripletMarginLoss", "TripletMarginWithDistanceLoss",
]  # fmt: skip


class _Loss(Layer):
    _reductions: tuple[str, ...] = REDUCTIONS

    def __init__(self, reduction: str = "mean", name: Name = None) -> None:
        super().__init__()
        choice(type(self).__name__, "reduction", reduction, self._reductions)
        self.reduction, self.name = reduction, name


class CrossEntropyLoss(_Loss):
    """The negative log-likelihood of class labels, from logits.

        loss = -log_softmax(input, axis)[label]              for integer labels
        loss = -sum(label * log_softmax(input, axis))        with `soft_label`

    The classes lie along `axis`, which is the last by default: give `axis=1` for `[N, C, H, W]` logits.
    Integer labels have the shape of `input` without that axis, or with it at length 1. Soft labels have the
    shape of `input`.

    Labels equal to `ignore_index` add no loss, but the mean may still count them. `functional.cross_entropy`
    gives its divisor, and explains the other arguments.

    >>> logits, labels = paddle.zeros([2, 4]), paddle.to_tensor([3, 0])
    >>> round(nn.CrossEntropyLoss()(logits, labels).item(), 4)  # log(4)
    1.3863
    """

    def __init__(
        self,
        weight: Tensor | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        soft_label: bool = False,
        axis: int = -1,
        use_softmax: bool = True,
        label_smoothing: float = 0.0,
        name: Name = None,
    ) -> None:
        super().__init__(reduction, name)
        self.weight, self.ignore_index, self.soft_label = weight, ignore_index, soft_label
        self.axis, self.use_softmax, self.label_smoothing = axis, use_softmax, label_smoothing

    @public
    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.cross_entropy(
            input,
            label,
            self.weight,
            self.ignore_index,
            self.reduction,
            self.soft_label,
            self.axis,
            self.use_softmax,
            self.label_smoothing,
        )


class NLLLoss(_Loss):
    """`-weight[label] * input[n, label]`, where `input` holds log-probabilities.

    `input` is `[N, C, ...]`, `label` is `[N, ...]`, and `weight` is `[C]`, or else ones. Labels equal to
    `ignore_index` add no loss. `reduction` is "mean", "sum" or "none", and the mean divides by the sum of the
    other labels' weights.
    """

    def __init__(
        self,
        weight: Tensor | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        name: Name = None,
    ) -> None:
        super().__init__(reduction, name)
        self.weight, self.ignore_index = weight, ignore_index

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.nll_loss(input, label, self.weight, self.ignore_index, self.reduction)


class MSELoss(_Loss):
    """The squared error, `(input - label) ** 2`.

    The two broadcast, so `[N, 1]` against `[N]` compares every pair. `reduction` is "mean" or "sum" over all
    elements, or "none".
    """

    def __init__(self, reduction: str = "mean") -> None:
        super().__init__(reduction)

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.mse_loss(input, label, self.reduction)


class L1Loss(_Loss):
    """The absolute error, `abs(input - label)`.

    The two broadcast, so `[N, 1]` against `[N]` compares every pair. `reduction` is "mean" or "sum" over all
    elements, or "none".
    """

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.l1_loss(input, label, self.reduction)


class SmoothL1Loss(_Loss):
    """Huber's loss: quadratic for small errors, and linear for large ones.

        error = abs(input - label)
        loss = error**2 / 2                     where error <= delta
        loss = delta * (error - delta / 2)      elsewhere

    `is_huber=False` divides it by `delta`, which gives PyTorch's smooth L1 loss. `reduction` is "mean" or
    "sum" over all elements, or "none".
    """

    def __init__(
        self, reduction: str = "mean", delta: float = 1.0, is_huber: bool = True, name: Name = None
    ) -> None:
        super().__init__(reduction, name)
        self.delta, self.is_huber = delta, is_huber

    @public
    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.smooth_l1_loss(input, label, self.reduction, self.delta, self.is_huber)


HuberLoss = SmoothL1Loss


class BCELoss(_Loss):
    """The cross entropy of probabilities against labels from 0 to 1, of the same shape.

        loss = -weight * (label * log(input) + (1 - label) * log(1 - input))

    The logarithms are kept above -100. `weight` broadcasts, and does not change the mean's divisor.
    `reduction` is "mean" or "sum" over all elements, or "none".
    """

    def __init__(self, weight: Tensor | None = None, reduction: str = "mean", name: Name = None) -> None:
        super().__init__(reduction, name)
        self.weight = weight

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.binary_cross_entropy(input, label, self.weight, self.reduction)


class BCEWithLogitsLoss(_Loss):
    """The cross entropy of `p = sigmoid(logit)` against labels from 0 to 1, without overflow.

        loss = -weight * (pos_weight * label * log(p) + (1 - label) * log(1 - p))

    `logit` and `label` have one shape, to which both weights broadcast. They do not change the mean's
    divisor. As in Paddle, a label of -100 adds no loss. `reduction` is "mean" or "sum" over all elements, or
    "none".
    """

    def __init__(
        self,
        weight: Tensor | None = None,
        reduction: str = "mean",
        pos_weight: Tensor | None = None,
        name: Name = None,
    ) -> None:
        super().__init__(reduction, name)
        self.weight, self.pos_weight = weight, pos_weight

    def forward(self, logit: Tensor, label: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(logit, label, self.weight, self.reduction, self.pos_weight)


class KLDivLoss(_Loss):
    """The Kullback-Leibler divergence, `label * (log(label) - input)`.

    `input` holds log-probabilities. `label` holds probabilities, or with `log_target` their logarithms.
    `reduction` is "mean" or "sum" over all elements, or "none". "batchmean" divides the sum by the batch
    size, which gives the mean divergence of the rows.
    """

    _reductions = (*REDUCTIONS, "batchmean")

    def __init__(self, reduction: str = "mean", log_target: bool = False) -> None:
        super().__init__(reduction)
        self.log_target = log_target

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.kl_div(input, label, self.reduction, self.log_target)


class MarginRankingLoss(_Loss):
    """Applies `margin_ranking_loss`."""

    def __init__(self, margin: float = 0.0, reduction: str = "mean", name: Name = None) -> None:
        super().__init__(reduction, name)
        self.margin = margin

    def forward(self, input: Tensor, other: Tensor, label: Tensor) -> Tensor:
        return F.margin_ranking_loss(input, other, label, self.margin, self.reduction)


class SoftMarginLoss(_Loss):
    """Applies `soft_margin_loss`."""

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.soft_margin_loss(input, label, self.reduction)


class MultiLabelSoftMarginLoss(_Loss):
    """Applies `multi_label_soft_margin_loss`."""

    def __init__(self, weight: Tensor | None = None, reduction: str = "mean", name: Name = None) -> None:
        super().__init__(reduction, name)
        self.weight = weight

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.multi_label_soft_margin_loss(input, label, self.weight, self.reduction)


class PoissonNLLLoss(_Loss):
    """Applies `poisson_nll_loss`."""

    def __init__(
        self,
        log_input: bool = True,
        full: bool = False,
        epsilon: float = 1e-08,
        reduction: str = "mean",
        name: Name = None,
    ) -> None:
        super().__init__(reduction, name)
        self.log_input, self.full, self.epsilon = log_input, full, epsilon

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.poisson_nll_loss(input, label, self.log_input, self.full, self.epsilon, self.reduction)


class GaussianNLLLoss(_Loss):
    """Applies `gaussian_nll_loss`."""

    def __init__(
        self, full: bool = False, epsilon: float = 1e-06, reduction: str = "mean", name: Name = None
    ) -> None:
        super().__init__(reduction, name)
        self.full, self.epsilon = full, epsilon

    def forward(self, input: Tensor, label: Tensor, variance: Tensor) -> Tensor:
        return F.gaussian_nll_loss(input, label, variance, self.full, self.epsilon, self.reduction)


class HingeEmbeddingLoss(_Loss):
    """Applies `hinge_embedding_loss`."""

    def __init__(self, margin: float = 1.0, reduction: str = "mean", name: Name = None) -> None:
        super().__init__(reduction, name)
        self.margin = margin

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.hinge_embedding_loss(input, label, self.margin, self.reduction)


class CosineEmbeddingLoss(_Loss):
    """Applies `cosine_embedding_loss`."""

    def __init__(self, margin: float = 0, reduction: str = "mean", name: Name = None) -> None:
        super().__init__(reduction, name)
        self.margin = margin

    def forward(self, input1: Tensor, input2: Tensor, label: Tensor) -> Tensor:
        return F.cosine_embedding_loss(input1, input2, label, self.margin, self.reduction)


class MultiMarginLoss(_Loss):
    """Applies `multi_margin_loss`."""

    def __init__(
        self,
        p: int = 1,
        margin: float = 1.0,
        weight: Tensor | None = None,
        reduction: str = "mean",
        name: Name = None,
    ) -> None:
        super().__init__(reduction, name)
        self.p, self.margin, self.weight = p, margin, weight

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.multi_margin_loss(input, label, self.p, self.margin, self.weight, self.reduction)


class MultiLabelMarginLoss(_Loss):
    """Applies `multi_label_margin_loss`."""

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.multi_label_margin_loss(input, label, self.reduction)


class TripletMarginLoss(_Loss):
    """Applies `triplet_margin_loss`."""

    def __init__(
        self,
        margin: float = 1.0,
        p: float = 2.0,
        epsilon: float = 1e-06,
        swap: bool = False,
        reduction: str = "mean",
        name: Name = None,
    ) -> None:
        super().__init__(reduction, name)
        self.margin, self.p, self.epsilon, self.swap = margin, p, epsilon, swap

    def forward(self, input: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        return F.triplet_margin_loss(
            input, positive, negative, self.margin, self.p, self.epsilon, self.swap, self.reduction
        )


class TripletMarginWithDistanceLoss(_Loss):
    """Applies `triplet_margin_with_distance_loss`."""

    def __init__(
        self,
        distance_function: Distance | None = None,
        margin: float = 1.0,
        swap: bool = False,
        reduction: str = "mean",
        name: Name = None,
    ) -> None:
        super().__init__(reduction, name)
        self.distance_function, self.margin, self.swap = distance_function, margin, swap

    def forward(self, input: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        return F.triplet_margin_with_distance_loss(
            input, positive, negative, self.distance_function, self.margin, self.swap, self.reduction
        )
