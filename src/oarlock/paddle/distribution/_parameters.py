"""Reading a distribution's parameters, which may be tensors, arrays, lists or numbers."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from oarlock.ops.define import broadcast
from oarlock.paddle._core.arguments import Ints
from oarlock.paddle._core.call import converted, expanded
from oarlock.paddle._core.checks import unless
from oarlock.paddle._core.promotion import common, dtype_of_kind
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor.creation import to_tensor
from oarlock.paddle.tensor.math import clip
from oarlock.runtime.tensor.placement import follows_inputs


def joint_shape(*shapes: Ints) -> Ints:
    try:
        return broadcast(*shapes)
    except ValueError:
        raise ValueError(f"distribution: shapes {list(map(list, shapes))} do not broadcast") from None


@follows_inputs
def parameters(*given: Any, typed_arrays: bool = False) -> list[Tensor]:
    """Tensors of one dtype, which the floating-point tensors decide, and with `typed_arrays` the arrays too.

    A tensor of that dtype stays itself, so a distribution follows a weight as it trains.
    """
    given = tuple(to_tensor(x) if typed_arrays and isinstance(x, np.ndarray) else x for x in given)
    found = [x.dtype for x in given if isinstance(x, Tensor) and x.dtype.differentiable]
    dtype = functools.reduce(common, found) if found else dtype_of_kind("float")
    tensors = [converted(x, dtype) if isinstance(x, Tensor) else to_tensor(x, dtype) for x in given]
    shape = joint_shape(*(x._shape for x in tensors))
    return [x if isinstance(source, Tensor) else expanded(x, shape) for x, source in zip(tensors, given)]


def broadcast_parameters(*given: Any) -> list[Tensor]:
    """`parameters`, all of one shape."""
    tensors = parameters(*given)
    return [expanded(x, joint_shape(*(x._shape for x in tensors))) for x in tensors]


@follows_inputs
def beside(parameter: Tensor, value: Any, promote: bool = False) -> Tensor:
    """`value` in the parameter's dtype. With `promote`, a floating-point tensor keeps its own."""
    if not isinstance(value, Tensor):
        return to_tensor(value, parameter.dtype)
    return value if promote and value.dtype.differentiable else converted(value, parameter.dtype)


def inside_unit(probs: Tensor) -> Tensor:
    """Probabilities kept a rounding step from 0 and 1, so that their logits are finite."""
    step = float(probs.dtype.limits.eps)
    return clip(probs, step, 1 - step)


def positive(name: str, argument: str, value: Any) -> Any:
    """The value, which must be above 0 throughout."""
    if isinstance(value, Tensor):
        return unless(~(value > 0).all(), value, f"{name}: {argument} must be positive")
    if not np.all(np.greater(value, 0)):
        raise ValueError(f"{name}: {argument} must be positive, not {value}")
    return value
