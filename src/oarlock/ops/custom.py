"""Operators that a plug-in defines. They are not in `OPS`, which is the same in every process."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from oarlock.graph import OPS, Array, Attrs, DType, Op, TensorType, dtypes

CUSTOM: dict[str, CustomOperator] = {}


class Example(NamedTuple):
    """One call. An operand is an array, None, or the shape of a tensor in whichever dtype is tried."""

    operands: tuple[Array | tuple[int, ...] | None, ...]
    attrs: Attrs

    def types(self, dtype: DType) -> list[TensorType | None]:
        return [
            TensorType(dtypes.of(x), x.shape) if isinstance(x, np.ndarray) else
            None if x is None else TensorType(dtype, x)
            for x in self.operands
        ]  # fmt: skip


def example(*operands: Array | tuple[int, ...] | None, **attrs: Any) -> Example:
    """A call of a custom operator, with a shape or an array for each operand, and all its attributes."""
    return Example(operands, attrs)


class CustomOperator:
    def __init__(self, op: Op, examples: Sequence[Example]) -> None:
        if op.name in OPS or op.name.endswith("_grad"):
            raise ValueError(f"the name {op.name} is Oarlock's own")
        if not examples:
            raise ValueError(f"{op.name}: needs an example, by which it is checked")
        op.saves_all = True  # so that a kernel for its gradient knows what it gets
        self.op, self.name, self.examples = op, op.name, tuple(examples)
        CUSTOM[op.name] = self

    def gradient(self, rule: Callable[..., Any]) -> Callable[..., Any]:
        """A decorator for `rule(g, result, *operands, **attrs)`, which gives a gradient for each operand."""
        return self.op.gradient(rule)
