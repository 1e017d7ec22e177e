"""Losses for very many classes, which own the weights of their classifiers."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from oarlock.paddle._core.arguments import Name
from oarlock.paddle._core.dtypes import get_default_dtype
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn import functional as F
from oarlock.paddle.nn.layer.container import LayerList, ParameterList
from oarlock.paddle.nn.layer.layers import Layer
from oarlock.paddle.tensor._pieces import concat


class HSigmoidLoss(Layer):
    """Applies `hsigmoid_loss`. With `is_custom`, `num_classes` counts the inner nodes of a given tree."""

    def __init__(
        self, feature_size: int, num_classes: int, weight_attr: Any = None, bias_attr: Any = None,
        is_custom: bool = False, is_sparse: bool = False, name: Name = None,
    ) -> None:  # fmt: skip
        super().__init__(dtype=get_default_dtype())
        if num_classes < 2 and not is_custom:
            raise ValueError(f"HSigmoidLoss: num_classes must be at least 2, not {num_classes}")
        self._num_classes, nodes = num_classes, num_classes if is_custom else num_classes - 1
        self.weight = self.create_parameter([nodes, feature_size], weight_attr)
        self.bias = self.create_parameter([nodes, 1], bias_attr, is_bias=True)

    def forward(
        self, input: Tensor, label: Tensor, path_table: Tensor | None = None, path_code: Tensor | None = None
    ) -> Any:
        return F.hsigmoid_loss(input, label, self._num_classes, self.weight, self.bias, path_table, path_code)


class AdaptiveLogSoftmaxWithLoss(Layer):
    """Applies `adaptive_log_softmax_with_loss`. Each cluster is `div_value` times narrower than the last."""

    def __init__(
        self, in_features: int, n_classes: int, cutoffs: Sequence[int], weight_attr: Any = None,
        bias_attr: Any = None, div_value: float = 4.0, head_bias: bool = False, name: Name = None,
    ) -> None:  # fmt: skip
        super().__init__(dtype=get_default_dtype())
        self.in_features, self.n_classes, self.div_value = in_features, n_classes, div_value
        self.cutoffs = [*cutoffs, n_classes]
        if len(self.cutoffs) < 2 or any(low >= high for low, high in itertools.pairwise([0, *self.cutoffs])):
            raise ValueError(
                f"AdaptiveLogSoftmaxWithLoss: cutoffs must rise within 1 to {n_classes - 1}, not {cutoffs}"
            )
        self.shortlist_size, self.n_clusters = self.cutoffs[0], len(self.cutoffs) - 1
        self.head_size = self.shortlist_size + self.n_clusters
        self.head_weight = self.create_parameter([in_features, self.head_size], weight_attr)
        self.head_bias = self.create_parameter([self.head_size], head_bias and bias_attr, is_bias=True)
        self.tail_weights: Any = LayerList()
        for n, (low, high) in enumerate(itertools.pairwise(self.cutoffs), 1):
            shapes = itertools.pairwise([in_features, int(in_features // div_value**n), high - low])
            self.tail_weights.append(ParameterList([self.create_parameter(x, weight_attr) for x in shapes]))

    def forward(self, input: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
        return F.adaptive_log_softmax_with_loss(
            input, label, self.head_weight, self.tail_weights, self.cutoffs, self.head_bias
        )

    def log_prob(self, input: Tensor) -> Tensor:
        """The log-probability of every class."""
        head = F.log_softmax(F.linear(input, self.head_weight, self.head_bias))
        tails = (
            F.log_softmax(input @ narrowing @ scoring) + head[..., n, None]
            for n, (narrowing, scoring) in enumerate(self.tail_weights, self.shortlist_size)
        )
        return concat([head[..., : self.shortlist_size], *tails], -1)

    def predict(self, input: Tensor) -> Any:
        """The likeliest class, as float32 like Paddle's."""
        return self.log_prob(input).argmax(-1).astype("float32")
