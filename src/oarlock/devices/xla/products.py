"""Matrix products and convolutions in JAX, in the precision that the modes allow."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from oarlock.devices.xla.modes import Modes
from oarlock.graph import dtypes
from oarlock.ops.windows import Ints, Paddings

_WITH_MATMUL = "matmul", "scan", "flash_attention"


def is_in_tf32(operator: str, modes: Modes) -> bool:
    name = operator.removesuffix("_grad")
    return modes.tf32_products if name in _WITH_MATMUL else modes.tf32_convolutions and name in RULES


def _operand(modes: Modes, x: Array) -> Array:
    """The host may add halves up as halves, where a card adds them up in float32."""
    return x if modes.accelerator else x.astype(dtypes.accumulator(dtypes.BY_NAME[x.dtype.name]).numpy)


def _precision(x: Array, tf32: bool) -> lax.Precision:
    """At any but the highest, a GPU or a TPU rounds float32 operands."""
    rounds = x.dtype.name in ("float16", "bfloat16") or (tf32 and x.dtype.name == "float32")
    return lax.Precision.DEFAULT if rounds else lax.Precision.HIGHEST


def _matmul(modes: Modes, x: Array, y: Array, *, transpose_x: bool, transpose_y: bool) -> Array:
    x, y = _operand(modes, x.mT if transpose_x else x), _operand(modes, y.mT if transpose_y else y)
    return jnp.matmul(x, y, precision=_precision(x, modes.tf32_products))


def _conv(
    modes: Modes, x: Array, weight: Array, *, groups: int, strides: Ints, dilations: Ints, paddings: Paddings
) -> Array:
    x, weight = _operand(modes, x), _operand(modes, weight)
    precision = _precision(x, modes.tf32_convolutions)
    return lax.conv_general_dilated(
        x, weight, strides, paddings, rhs_dilation=dilations, feature_group_count=groups, precision=precision
    )


def _adjoint(linear: Callable[[Array], Array], shape: Ints, result: Array) -> Array:
    return jax.linear_transpose(linear, jax.ShapeDtypeStruct(shape, result.dtype))(result)[0]  # type: ignore[no-untyped-call, no-any-return]


def _conv_transpose(modes: Modes, y: Array, weight: Array, *, shape: Ints, **attrs: Any) -> Array:
    return _adjoint(functools.partial(_conv, modes, weight=weight, **attrs), shape, _operand(modes, y))


def _conv_filter(modes: Modes, x: Array, y: Array, *, filters: Ints, **attrs: Any) -> Array:
    return _adjoint(functools.partial(_conv, modes, x, **attrs), filters, _operand(modes, y))


RULES: dict[str, Callable[..., Array]] = {
    "matmul": _matmul,
    "conv2d": _conv,
    "conv2d_transpose": _conv_transpose,
    "conv2d_filter": _conv_filter,
}
