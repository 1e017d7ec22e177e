"""Functions of a sample that know their inverse, and how they stretch volume."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from oarlock.graph import sizes
from oarlock.paddle._core.arguments import Ints
from oarlock.paddle._core.call import expanded
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distribution import constraint, variable
from oarlock.paddle.distribution._formulas import steps, sum_last, xlogy
from oarlock.paddle.distribution._parameters import beside, joint_shape, parameters
from oarlock.paddle.distribution._transform import (
    ChainTransform,
    IndependentTransform,
    StackTransform,
    Transform,
    Type,
)
from oarlock.paddle.nn.functional.activation import log_sigmoid, softmax
from oarlock.paddle.tensor._pieces import concat
from oarlock.paddle.tensor._special import logit
from oarlock.paddle.tensor.creation import zeros_like
from oarlock.paddle.tensor.manipulation import reshape
from oarlock.paddle.tensor.math import abs, atanh, exp, log, sigmoid, tanh

__all__ = [
    "AbsTransform", "AffineTransform", "ChainTransform", "ExpTransform", "IndependentTransform",
    "PowerTransform", "ReshapeTransform", "SigmoidTransform", "SoftmaxTransform", "StackTransform",
    "StickBreakingTransform", "TanhTransform", "Transform",
]  # fmt: skip

_SIMPLEX = variable.Variable(False, 1, constraint.simplex)


class AbsTransform(Transform):
    """`|x|`. Its inverse gives both branches."""

    _type, _codomain = Type.SURJECTION, variable.positive

    def _forward(self, x: Tensor) -> Tensor:
        return abs(x)

    def _inverse(self, y: Tensor) -> tuple[Tensor, Tensor]:
        return -y, y

    def _inverse_log_det_jacobian(self, y: Tensor) -> tuple[Tensor, Tensor]:
        return beside(y, 0), beside(y, 0)


class AffineTransform(Transform):
    """`loc + scale * x`."""

    _type = Type.BIJECTION

    def __init__(self, loc: Any, scale: Any) -> None:
        self.loc, self.scale = parameters(loc, scale)

    def _forward(self, x: Tensor) -> Tensor:
        return self.loc + self.scale * x

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return log(abs(self.scale))

    def _forward_shape(self, shape: Sequence[int]) -> Ints:
        return joint_shape(tuple(shape), self.loc._shape, self.scale._shape)

    _inverse_shape = _forward_shape


class ExpTransform(Transform):
    """e to the power `x`."""

    _type, _codomain = Type.BIJECTION, variable.positive

    def _forward(self, x: Tensor) -> Tensor:
        return exp(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return log(y)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return x


class PowerTransform(Transform):
    """`x` to that `power`."""

    _type, _codomain = Type.BIJECTION, variable.positive

    def __init__(self, power: Any) -> None:
        (self.power,) = parameters(power)

    def _forward(self, x: Tensor) -> Tensor:
        return x**self.power

    def _inverse(self, y: Tensor) -> Tensor:
        return y ** (1 / self.power)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return log(abs(self.power)) + xlogy(self.power - 1, abs(x))

    def _forward_shape(self, shape: Sequence[int]) -> Ints:
        return joint_shape(tuple(shape), self.power._shape)

    _inverse_shape = _forward_shape


class SigmoidTransform(Transform):
    """`sigmoid(x)`."""

    _codomain = variable.Variable(False, 0, constraint.Range(0, 1))

    def _forward(self, x: Tensor) -> Tensor:
        return sigmoid(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return logit(y)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return log_sigmoid(x) + log_sigmoid(-x)


class TanhTransform(Transform):
    """`tanh(x)`."""

    _type, _codomain = Type.BIJECTION, variable.Variable(False, 0, constraint.Range(-1, 1))

    def _forward(self, x: Tensor) -> Tensor:
        return tanh(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return atanh(y)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return log_sigmoid(x * 2) + log_sigmoid(x * -2) + math.log(4)


class SoftmaxTransform(Transform):
    """The softmax of the last axis. Its inverse is the logarithm."""

    _type, _domain, _codomain = Type.OTHER, variable.Independent(variable.real, 1), _SIMPLEX

    def _forward(self, x: Tensor) -> Tensor:
        return softmax(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return log(y)


class StickBreakingTransform(Transform):
    """Makes n numbers into n + 1 proportions: each takes a share of what is left. Zeros give equal parts."""

    _type, _domain, _codomain = Type.BIJECTION, variable.Independent(variable.real, 1), _SIMPLEX

    def _forward(self, x: Tensor) -> Tensor:
        logits, zero = x - self._centre(x), zeros_like(x[..., :1])
        left = concat([zero, log_sigmoid(-logits).cumsum(-1)], -1)
        return exp(left + concat([log_sigmoid(logits), zero], -1))

    def _inverse(self, y: Tensor) -> Tensor:
        taken, left = y[..., :-1], y[..., 1:].flip(-1).cumsum(-1).flip(-1)
        return log(taken) - log(left) + self._centre(taken)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return sum_last(log(self._forward(x)))  # the Jacobian's diagonal multiplies out to this

    def _forward_shape(self, shape: Sequence[int]) -> Ints:
        return (*shape[:-1], shape[-1] + 1)

    def _inverse_shape(self, shape: Sequence[int]) -> Ints:
        return (*shape[:-1], shape[-1] - 1)

    @staticmethod
    def _centre(x: Tensor) -> Tensor:
        return log(x._shape[-1] - steps(x, x._shape[-1]))


class ReshapeTransform(Transform):
    """Gives each event another shape."""

    _type = Type.BIJECTION

    def __init__(self, in_event_shape: Sequence[int], out_event_shape: Sequence[int]) -> None:
        self.in_event_shape, self.out_event_shape = tuple(in_event_shape), tuple(out_event_shape)
        if math.prod(in_event_shape) != math.prod(out_event_shape):
            raise ValueError(f"ReshapeTransform: {in_event_shape} and {out_event_shape} differ in size")
        self._domain = variable.Independent(variable.real, len(in_event_shape))
        self._codomain = variable.Independent(variable.real, len(out_event_shape))

    def _forward(self, x: Tensor) -> Tensor:
        return reshape(x, self._forward_shape(x._shape))

    def _inverse(self, y: Tensor) -> Tensor:
        return reshape(y, self._inverse_shape(y._shape))

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return expanded(beside(x, 0), self._batch(x._shape, self.in_event_shape))

    def _forward_shape(self, shape: Sequence[int]) -> Ints:
        return self._batch(shape, self.in_event_shape) + self.out_event_shape

    def _inverse_shape(self, shape: Sequence[int]) -> Ints:
        return self._batch(shape, self.out_event_shape) + self.in_event_shape

    @staticmethod
    def _batch(shape: Sequence[int], event: Ints) -> Ints:
        rank = max(len(shape) - len(event), 0)
        if not sizes.shapes_agree(shape[rank:], event):
            raise ValueError(f"ReshapeTransform: shape {list(shape)} does not end in {list(event)}")
        return tuple(shape[:rank])
