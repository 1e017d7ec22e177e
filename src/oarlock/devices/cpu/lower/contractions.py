"""The operators that are sums of products. They all read narrow operands as those lie."""

from __future__ import annotations

from collections.abc import Callable

from oarlock.devices.cpu.lower import convolution, matmul, transposed_convolution
from oarlock.devices.cpu.lower.tensor_expr import TensorExpr
from oarlock.graph import Op
from oarlock.ops import linear
from oarlock.ops.convolution import conv2d, conv2d_filter, conv2d_transpose


def _on_narrow_operands(rule: Callable[..., TensorExpr]) -> Callable[..., TensorExpr]:
    return lambda builder, out, x, y, **attrs: rule(builder, out, x.narrowest(), y.narrowest(), **attrs)


RULES: dict[Op, Callable[..., TensorExpr]] = {
    linear.matmul: _on_narrow_operands(matmul.lower),
    conv2d: _on_narrow_operands(convolution.lower),
    conv2d_transpose: _on_narrow_operands(transposed_convolution.lower),
    conv2d_filter: _on_narrow_operands(convolution.lower_filter_gradient),
}
