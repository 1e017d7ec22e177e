"""The layers of the fused functions."""

from __future__ import annotations

from typing import Any

from oarlock.paddle._core.arguments import Name
from oarlock.paddle._core.dtypes import get_default_dtype
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.incubate.nn.functional import fused_dropout_add, fused_linear
from oarlock.paddle.nn.layer.layers import Layer


class FusedLinear(Layer):
    """`nn.Linear`, whose weight is `[out_features, in_features]` with `transpose_weight`."""

    def __init__(
        self, in_features: int, out_features: int, weight_attr: Any = None, bias_attr: Any = None,
        transpose_weight: bool = False, name: Name = None,
    ) -> None:  # fmt: skip
        super().__init__(dtype=get_default_dtype())
        self.transpose_weight, self.name = transpose_weight, name
        shape = [out_features, in_features] if transpose_weight else [in_features, out_features]
        self.weight = self.create_parameter(shape, weight_attr)
        self.bias = self.create_parameter([out_features], bias_attr, is_bias=True)

    def forward(self, input: Tensor) -> Tensor:
        return fused_linear(input, self.weight, self.bias, self.transpose_weight)


class FusedDropoutAdd(Layer):
    """`dropout(x) + y`."""

    def __init__(self, p: float = 0.5, mode: str = "upscale_in_train", name: Name = None) -> None:
        super().__init__()
        self.p, self.mode, self.name = p, mode, name

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return fused_dropout_add(x, y, self.p, self.training, self.mode)

    def extra_repr(self) -> str:
        return f"p={self.p}, mode={self.mode}"
