"""What Paddle's own passes make of several operators, in the models that they have rewritten."""

from __future__ import annotations

from typing import Any

from oarlock import paddle
from oarlock.graph import sizes
from oarlock.paddle._core.arguments import choice
from oarlock.paddle._opset.schema import f32, i32, i32s, legacy_only
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn import functional as F
from oarlock.paddle.tensor.math import aligned_at

_BINARY = {"elementwise_add": paddle.add, "elementwise_mul": paddle.multiply}
_UNARY = {"relu": F.relu, "tanh": F.tanh, "sigmoid": F.sigmoid, "gelu": lambda x: F.gelu(x, True)}


@legacy_only
def fused_elemwise_activation(
    x: Tensor, y: Tensor, *, functor_list: Any, axis: i32 = -1, scale: f32 = 0.0
) -> Any:
    """The outer function is listed first. The second result is the inner one's."""
    title, (outer, inner) = "fused_elemwise_activation", functor_list
    unary, binary = (inner, outer) if outer in _BINARY else (outer, inner)
    choice(title, "the activation", unary, [*_UNARY, "scale"])
    choice(title, "the arithmetic", binary, list(_BINARY))
    activate: Any = _UNARY.get(unary, lambda z: z * scale)
    y = activate(y) if inner == unary else y
    combined = _BINARY[binary](*aligned_at(title, x, y, axis))
    return (combined, y) if inner == unary else (activate(combined), combined)


@legacy_only
def fusion_repeated_fc_relu(x: Tensor, weights: list[Tensor], biases: list[Tensor]) -> Any:
    results = [x]
    for weight, bias in zip(weights, biases, strict=True):
        results.append(F.relu(F.linear(results[-1], weight, bias.flatten())))
    return results[-1], results[1:-1]


@legacy_only
def fusion_squared_mat_sub(x: Tensor, y: Tensor, *, scalar: f32 = 1.0) -> Any:
    return ((x @ y).square() - x.square() @ y.square()) * scalar


@legacy_only
def fusion_transpose_flatten_concat(
    parts: list[Tensor], *, trans_axis: i32s, flatten_axis: i32, concat_axis: i32
) -> Any:
    turned = [x.transpose(trans_axis) for x in parts]
    return paddle.concat(
        [x.reshape([sizes.product(x._shape[:flatten_axis]), -1]) for x in turned], concat_axis
    )
