"""The base of all transforms, and those that are made of others."""

from __future__ import annotations

import enum
import functools
from collections.abc import Sequence
from typing import Any

from oarlock.paddle._core.arguments import axis_of, shape_of
from oarlock.paddle._core.call import expanded
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distribution import variable
from oarlock.paddle.distribution._formulas import sum_last
from oarlock.paddle.distribution._parameters import beside, joint_shape, positive
from oarlock.paddle.distribution.distribution import Distribution
from oarlock.paddle.tensor._pieces import stack


class Type(enum.Enum):
    """How a transform maps its domain to its codomain."""

    BIJECTION = "bijection"
    INJECTION = "injection"
    SURJECTION = "surjection"
    OTHER = "other"

    @classmethod
    def is_injective(cls, _type: Type) -> bool:
        """Whether no two values map to one."""
        return _type in (cls.BIJECTION, cls.INJECTION)


class Transform:
    """A subclass gives `_forward`, `_inverse`, and `_forward_log_det_jacobian` or its inverse twin."""

    _type = Type.INJECTION
    _domain: variable.Variable = variable.real
    _codomain: variable.Variable = variable.real

    def __call__(self, input: Any) -> Any:
        """Applies this to a tensor or a distribution. Given a transform, chains it after this one."""
        from oarlock.paddle.distribution import transformed_distribution

        if isinstance(input, Distribution):
            return transformed_distribution.TransformedDistribution(input, [self])
        return ChainTransform([self, input]) if isinstance(input, Transform) else self.forward(input)

    def forward(self, x: Tensor) -> Tensor:
        """The function."""
        return self._forward(self._checked(x, self._domain))

    def inverse(self, y: Tensor) -> Any:
        """What `forward` maps to `y`."""
        return self._inverse(self._checked(y, self._codomain))

    def forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        """The logarithm of the factor by which `forward` stretches volume at `x`."""
        if not self._is_injective():
            raise NotImplementedError(
                f"{type(self).__name__}: is not injective, so it has no Jacobian determinant"
            )
        return self._forward_log_det_jacobian(self._checked(x, self._domain))

    def inverse_log_det_jacobian(self, y: Tensor) -> Any:
        """The same for `inverse`."""
        return self._inverse_log_det_jacobian(self._checked(y, self._codomain))

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        """The shape that `forward` gives for an argument of this shape."""
        return self._forward_shape(shape)

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        """The same for `inverse`."""
        return self._inverse_shape(shape)

    def _checked(self, x: Tensor, kind: variable.Variable) -> Tensor:
        name = type(self).__name__
        if len(shape_of(name, x)) < kind.event_rank:
            raise ValueError(f"{name}: needs at least {kind.event_rank} axes, but got shape {x.shape}")
        return x

    def _is_injective(self) -> bool:
        return Type.is_injective(self._type)

    def _forward(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__}: has no _forward")

    def _inverse(self, y: Tensor) -> Any:
        raise NotImplementedError(f"{type(self).__name__}: has no _inverse")

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        if type(self)._inverse_log_det_jacobian is Transform._inverse_log_det_jacobian:
            raise NotImplementedError(f"{type(self).__name__}: has no Jacobian determinant")
        backward: Tensor = self._inverse_log_det_jacobian(self.forward(x))
        return -backward

    def _inverse_log_det_jacobian(self, y: Tensor) -> Any:
        return -self._forward_log_det_jacobian(self.inverse(y))

    def _forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return shape

    def _inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return shape


def event_log_det(transform: Transform, x: Tensor, rank: int) -> Tensor:
    """`forward_log_det_jacobian` for events of that rank. A constant counts once for each element."""
    each, own = transform.forward_log_det_jacobian(x), transform._domain.event_rank
    return sum_last(expanded(each, joint_shape(each._shape, x._shape[: x.ndim - own])), rank - own)


def _transforms(name: str, given: Any) -> Sequence[Transform]:
    if not isinstance(given, Sequence) or not all(isinstance(item, Transform) for item in given):
        raise TypeError(f"{name}: needs a list of transforms, not {given!r}")
    return given


class ChainTransform(Transform):
    """The `transforms`, one after another."""

    def __init__(self, transforms: Sequence[Transform]) -> None:
        self.transforms = _transforms("ChainTransform", transforms)
        taken = growth = 0  # the least event rank that suits every step, and what the steps add to it
        for step in transforms:
            taken = max(taken, step._domain.event_rank - growth)
            growth += step._codomain.event_rank - step._domain.event_rank
        if transforms:
            first, last = transforms[0]._domain, transforms[-1]._codomain
            self._domain = variable.Independent(first, taken - first.event_rank)
            self._codomain = variable.Independent(last, taken + growth - last.event_rank)

    def _is_injective(self) -> bool:
        return all(step._is_injective() for step in self.transforms)

    def _forward(self, x: Tensor) -> Tensor:
        return functools.reduce(lambda x, step: step.forward(x), self.transforms, x)

    def _inverse(self, y: Tensor) -> Tensor:
        return functools.reduce(lambda y, step: step.inverse(y), reversed(self.transforms), y)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        total, rank = beside(x, 0), self._domain.event_rank
        for step in self.transforms:
            total = total + (event_log_det(step, x, rank) if rank else step.forward_log_det_jacobian(x))
            x = step.forward(x)
            rank += step._codomain.event_rank - step._domain.event_rank
        return total

    def _forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return functools.reduce(lambda shape, step: step.forward_shape(shape), self.transforms, shape)

    def _inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return functools.reduce(
            lambda shape, step: step.inverse_shape(shape), reversed(self.transforms), shape
        )


class IndependentTransform(ChainTransform):
    """`base`, with that many more axes in an event."""

    def __init__(self, base: Transform, reinterpreted_batch_rank: int) -> None:
        positive("IndependentTransform", "reinterpreted_batch_rank", reinterpreted_batch_rank)
        super().__init__([base])
        self._domain = variable.Independent(base._domain, reinterpreted_batch_rank)
        self._codomain = variable.Independent(base._codomain, reinterpreted_batch_rank)


class StackTransform(Transform):
    """One of the `transforms` for each slice along `axis`."""

    def __init__(self, transforms: Sequence[Transform], axis: int = 0) -> None:
        self.transforms, self.axis = _transforms("StackTransform", transforms), axis
        self._domain = variable.Stack([step._domain for step in transforms], axis)
        self._codomain = variable.Stack([step._codomain for step in transforms], axis)

    def _is_injective(self) -> bool:
        return all(step._is_injective() for step in self.transforms)

    def _forward(self, x: Tensor) -> Tensor:
        return stack([step.forward(part) for step, part in self._paired(x)], self.axis)

    def _inverse(self, y: Tensor) -> Tensor:
        return stack([step.inverse(part) for step, part in self._paired(y)], self.axis)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        return stack(
            [event_log_det(step, part, step._domain.event_rank) for step, part in self._paired(x)], self.axis
        )

    def _paired(self, x: Tensor) -> list[tuple[Transform, Tensor]]:
        if x._shape[axis_of("StackTransform", x, self.axis)] != len(self.transforms):
            raise ValueError(
                f"StackTransform: axis {self.axis} of {x._type} must have size {len(self.transforms)}"
            )
        return list(zip(self.transforms, x.unstack(self.axis)))
