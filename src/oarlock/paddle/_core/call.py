"""How the public functions call operators."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeVar

from oarlock.graph import DType, Op, Sizing, TensorType, dtypes, sizes
from oarlock.ops import elementwise, movement
from oarlock.ops.define import replaced
from oarlock.runtime.lazy.values import Scalar
from oarlock.runtime.tensor import data_sizes, views
from oarlock.runtime.tensor.dispatch import Operand, apply

if TYPE_CHECKING:
    from oarlock.paddle._tensor import Tensor

T = TypeVar("T")

__all__ = [
    "Scalar",
    "as_constant",
    "call",
    "call_many",
    "call_sizing",
    "converted",
    "expanded",
    "never_empty",
    "reshaped",
    "widened",
    "written",
]


def call(op: Op, *operands: Operand, **attrs: Any) -> Tensor:
    """The operator's first result. Attributes must be hashable: tuples, not lists."""
    return apply(op, operands, attrs)[0]  # type: ignore[return-value]


def call_many(op: Op, *operands: Operand, **attrs: Any) -> list[Tensor]:
    return apply(op, operands, attrs)  # type: ignore[return-value]


def call_sizing(op: Sizing, *operands: Tensor | None, **attrs: Any) -> list[Tensor]:
    """In eager mode it runs at once. Its results have no gradient."""
    return data_sizes.apply_sizing(op, [*map(as_constant, operands)], attrs)  # type: ignore[return-value]


def reshaped(x: Tensor, *shape: int) -> Tensor:
    """`x` itself if it has that shape, and otherwise a copy."""
    own = x._cell.value.type
    if len(own.shape) == len(shape) and own is TensorType(own.dtype, shape):
        return x
    return apply(movement.reshape, (x,), {"shape": shape})[0]  # type: ignore[return-value]


def expanded(x: Tensor | Scalar, shape: tuple[int, ...]) -> Tensor:
    if not isinstance(x, Scalar) and x._type is TensorType(x.dtype, shape):
        return x
    return call(movement.expand, x, shape=shape)


def never_empty(x: Tensor, axis: int, filler: float) -> Tensor:
    """`x`, with one slice of `filler` if the axis has none."""
    if sizes.surely_unequal(x._shape[axis], 0):
        return x
    shape = replaced(x._shape, axis, sizes.indicator(x._shape[axis], 0))
    return call(movement.concat, x, call(movement.expand, Scalar(filler, x.dtype), shape=shape), axis=axis)


def converted(x: Tensor, dtype: DType) -> Tensor:
    if x._cell.value.type.dtype is dtype:
        return x
    return apply(elementwise.cast, (x,), {"dtype": dtype})[0]  # type: ignore[return-value]


def widened(x: Tensor) -> Tensor:
    """`x` in the type that sums and long formulas are carried out in."""
    return converted(x, dtypes.accumulator(x.dtype))


def as_constant(x: T) -> T:
    """For an operand that Paddle sends no gradient to. Programs rely on that, and do not detach it."""
    return views.detach(x) if getattr(x, "_tracked", False) else x  # type: ignore[arg-type, return-value]


def written(target: Tensor, result: Tensor, name: str) -> Tensor:
    """`target`, after it has been overwritten with `result`."""
    if target._type is not result._type:
        problem = f"{name}: cannot write a {result._type} result into a {target._type} tensor"
        if target.dtype is not result.dtype or not sizes.shapes_agree(target._shape, result._shape, problem):
            raise ValueError(problem)
        result = reshaped(result, *target._shape)
    views.write(target, result, name)
    return target
