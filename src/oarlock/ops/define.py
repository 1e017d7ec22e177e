"""Decorators that define operators, and checks that their type rules share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from oarlock.graph import Composite, DType, Primitive, Shape, Size, Sizing, TensorType, Value, sizes
from oarlock.graph.dtypes import ALL

TypeRule = Callable[..., TensorType | tuple[TensorType, ...]]
Body = Callable[..., Value | Sequence[Value]]


def primitive(
    reference: Callable[..., Any], dtypes: Sequence[DType] = ALL, **traits: bool
) -> Callable[[TypeRule], Primitive]:
    """Makes a type rule into the primitive of the same name, less a trailing underscore."""

    def define(type_rule: TypeRule) -> Primitive:
        op = Primitive(type_rule.__name__.rstrip("_"), type_rule, reference, dtypes, **traits)
        op.register()
        return op

    return define


def composite(dtypes: Sequence[DType] = ALL) -> Callable[[Body], Composite]:
    """Makes a body into the composite of the same name, less a trailing underscore."""

    def define(body: Body) -> Composite:
        op = Composite(body.__name__.rstrip("_"), body, dtypes)
        op.register()
        return op

    return define


def sizing(
    reference: Callable[..., Any], dtypes: Sequence[DType] = ALL, effect: bool = False
) -> Callable[[TypeRule], Sizing]:
    """Like `primitive`, where the data decides a size. No device sees it, so `OPS` does not list it."""
    return lambda rule: Sizing(rule.__name__.rstrip("_"), rule, reference, dtypes, host=True, effect=effect)


def require(condition: bool, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def require_shape(name: str, value: Value | TensorType | None, shape: Sequence[Size]) -> None:
    if value is not None and not sizes.shapes_agree(value.shape, shape):
        raise ValueError(f"{name} must have shape {list(shape)}")


def require_axes(axes: Sequence[int], rank: int) -> None:
    valid = len(set(axes)) == len(axes) and all(0 <= axis < rank for axis in axes)
    require(valid, f"{list(axes)} are not distinct axes of a tensor of rank {rank}")


def common_dtype(*operands: TensorType | Value) -> DType:
    require(len({operand.dtype for operand in operands}) == 1, "dtypes differ")
    return operands[0].dtype


def broadcast(*shapes: Shape) -> Shape:
    result: list[Size] = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if (common := sizes.broadcast(result[axis], size)) is None:
                raise ValueError("shapes do not broadcast")
            result[axis] = common
    return tuple(result)


def replaced(shape: Shape, axis: int, *new: Size) -> Shape:
    return (*shape[:axis], *new, *shape[axis + 1 :])
