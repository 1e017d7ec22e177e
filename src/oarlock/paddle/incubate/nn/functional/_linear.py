"""A linear layer, and what follows it."""

from __future__ import annotations

from oarlock.paddle._core.arguments import Name
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn import functional as F


def fused_matmul_bias(
    x: Tensor, y: Tensor, bias: Tensor | None = None, transpose_x: bool = False, transpose_y: bool = False,
    name: Name = None,
) -> Tensor:  # fmt: skip
    """`matmul(x, y, transpose_x, transpose_y) + bias`."""
    if not (transpose_x or transpose_y):
        return F.linear(x, y, bias)
    product: Tensor = x.matmul(y, transpose_x, transpose_y)
    # Under `auto_cast` the product is narrower than the bias, and must stay so.
    return product if bias is None else product + bias.astype(product.dtype)


def fused_linear(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, transpose_weight: bool = False, name: Name = None
) -> Tensor:
    """`x @ weight + bias`. `weight` is `[in, out]`, or `[out, in]` with `transpose_weight`."""
    return fused_matmul_bias(x, weight, bias, False, transpose_weight)


def fused_linear_activation(
    x: Tensor, y: Tensor, bias: Tensor | None, trans_x: bool = False, trans_y: bool = False,
    activation: str | None = None,
) -> Tensor:  # fmt: skip
    """`fused_matmul_bias`, then "relu", "gelu" in its tanh approximation, or nothing."""
    if activation not in (None, "none", "relu", "gelu"):
        raise ValueError(f"fused_linear_activation: activation must be 'relu' or 'gelu', not {activation!r}")
    z = fused_matmul_bias(x, y, bias, trans_x, trans_y)
    return F.relu(z) if activation == "relu" else F.gelu(z, approximate=True) if activation == "gelu" else z


def fused_dropout_add(
    x: Tensor, y: Tensor, p: float = 0.5, training: bool = True, mode: str = "upscale_in_train",
    name: Name = None,
) -> Tensor:  # fmt: skip
    """`dropout(x) + y`."""
    total: Tensor = F.dropout(x, p, training=training, mode=mode) + y
    return total
