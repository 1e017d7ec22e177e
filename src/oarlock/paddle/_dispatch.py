"""How the public functions call operators."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from oarlock.graph import Op
from oarlock.runtime.dispatch import Operand, apply
from oarlock.runtime.values import Scalar

if TYPE_CHECKING:
    from oarlock.paddle._tensor import Tensor

__all__ = ["Scalar", "call", "call_many"]


def call(op: Op, *operands: Operand, **attrs: Any) -> Tensor:
    """The operator's first result. Attributes must be hashable: tuples, not lists."""
    return apply(op, operands, attrs)[0]  # type: ignore[return-value]


def call_many(op: Op, *operands: Operand, **attrs: Any) -> list[Tensor]:
    return apply(op, operands, attrs)  # type: ignore[return-value]
