"""Operators that Paddle's cards run as one kernel. Here they are formulas."""

from __future__ import annotations

from typing import Any

from oarlock import paddle
from oarlock.paddle._core.call import converted, widened
from oarlock.paddle._opset.schema import Legacy, legacy_only, operator
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn import functional as F
from oarlock.paddle.nn.functional import _transformer_blocks as blocks
from oarlock.runtime.tensor import views

_PAGE = 4096  # the bytes to which Paddle aligns tensors on the CPU

legacy_only(blocks.fused_feedforward)
legacy_only(blocks.fused_multi_head_attention)
legacy_only(blocks.variable_length_memory_efficient_attention)


def _rows(x: Tensor) -> Tensor:
    return x.reshape([-1, x._shape[-1]])  # type: ignore[no-any-return]


@legacy_only
def product_gradients(
    gradient: Tensor, x: Tensor, y: Tensor, *, trans_x: Legacy = False, trans_y: Legacy = False,
    activation_grad: Legacy = "none",
) -> Any:  # fmt: skip
    """Those of `x @ y + bias`, for each of the three."""
    if activation_grad != "none":
        raise NotImplementedError(f"fused_gemm_epilogue_grad: Oarlock does not have {activation_grad}")
    rows = _rows(gradient)
    left = x.reshape([x._shape[0], -1]).t() if trans_x else _rows(x)
    by_left, by_right = paddle.matmul(rows, y, False, not trans_y), paddle.matmul(left, rows, True)
    return (
        (by_left.t() if trans_x else by_left).reshape(x.shape),
        by_right.t() if trans_y else by_right,
        rows.sum(0),
    )


def _accumulated(total: Tensor | None, term: Tensor) -> Tensor:
    if total is None:
        return term
    views.write(total, total + converted(term, total.dtype), "fused_linear_param_grad_add")
    return total


@operator()
def fused_linear_param_grad_add(
    x: Tensor, dout: Tensor, dweight: Tensor | None, dbias: Tensor | None, *, multi_precision: bool = True,
    has_bias: bool = True,
) -> Any:  # fmt: skip
    """Adds a linear layer's gradients to those given, in place. `multi_precision` makes them float32."""
    x, dout = (widened(_rows(z)) if multi_precision else _rows(z) for z in (x, dout))
    dweight = _accumulated(dweight, paddle.matmul(x, dout, True))
    return dweight, _accumulated(dbias, dout.sum(0)) if has_bias else None


@legacy_only
def coalesce_tensor(
    tensors: list[Tensor], *, copy_data: Legacy = False, set_constant: Legacy = False, constant: Legacy = 0.0,
    use_align: Legacy = True, align_size: Legacy = -1, user_defined_size_of_dtype: Legacy = -1,
) -> Any:  # fmt: skip
    """The tensors, and a vector of them all, each padded to `align_size` bytes. They share no memory."""
    if not copy_data:
        tensors = [paddle.full_like(x, constant if set_constant else 0) for x in tensors]
    itemsize = user_defined_size_of_dtype if user_defined_size_of_dtype > 0 else tensors[0].dtype.itemsize
    block = max((align_size if align_size > 0 else _PAGE) // itemsize, 1) if use_align else 1
    fill = constant if set_constant and not copy_data else 0
    padded = [F.pad(x.flatten(), [0, -x._type.size % block], value=fill) for x in tensors]
    return [x.clone() for x in tensors], paddle.concat(padded)
