"""As in Paddle, integers that ask for a gradient get one: that of the same call in float64, cut off."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from oarlock.graph import Attrs, DType, Op, TensorType
from oarlock.graph.dtypes import float64
from oarlock.ops.elementwise import cast
from oarlock.runtime.execute.calls import CallInfo
from oarlock.runtime.tensor.base import TapeNode, TensorBase, edge_of, wrap
from oarlock.runtime.tensor.state import grad_mode

Apply = Callable[[Op, Sequence[Any], Attrs], list[TensorBase]]


def numbers_among(call: CallInfo, operands: Sequence[Any]) -> list[int]:
    """The positions of the operands that the results are computed from, if any wants a gradient."""
    kinds = {type.dtype for type in call.outputs}
    if len(kinds) != 1 or (dtype := kinds.pop()).kind != "int" or call.op.effect:
        return []
    if call.op is cast:
        is_integer = call.inputs[0] is not None and call.inputs[0].dtype.kind == "int"
        return [0] if is_integer and getattr(operands[0], "_tracked", False) else []
    alike = [n for n, type in enumerate(call.inputs) if type is not None and type.dtype is dtype]
    # Indices may have that dtype too. They come last, and must stay as they are.
    while any(getattr(operands[n], "_tracked", False) for n in alike):
        types = [TensorType(float64, x.shape) if x and n in alike else x for n, x in enumerate(call.inputs)]
        with contextlib.suppress(TypeError, ValueError):
            if all(type.dtype is float64 for type in call.op.infer(types, call.attrs)):
                return alike
        alike.pop()
    return []


class IntegerStep(TapeNode):
    __slots__ = ("_apply", "_attrs", "_op", "_operands")

    def __init__(
        self, call: CallInfo, operands: Sequence[Any], values: Sequence[Any], numbers: list[int], apply: Apply
    ) -> None:
        tracked = [n in numbers and getattr(x, "_tracked", False) for n, x in enumerate(operands)]
        super().__init__([edge_of(x) if on else None for x, on in zip(operands, tracked)], call.outputs)
        self._op, self._apply = call.op, apply
        self._attrs = {"dtype": float64} if call.op is cast else call.attrs
        held: list[Any] = [
            wrap(value) if isinstance(x, TensorBase) else x for x, value in zip(operands, values)
        ]
        self._operands = [(x, n in numbers) for n, x in enumerate(held)]

    def backward(
        self, given: Sequence[TensorBase | None], wanted: tuple[bool, ...]
    ) -> list[TensorBase | None]:
        def converted(x: Any, dtype: DType) -> Any:
            return None if x is None else self._apply(cast, [x], {"dtype": dtype})[0]

        with grad_mode(False):
            floats = [converted(x, float64) if is_number else x for x, is_number in self._operands]
        for x in itertools.compress(floats, wanted):
            x._tracked = True
        with grad_mode(True):
            edge = self._apply(self._op, floats, self._attrs)[0]._edge
        if not isinstance(edge, tuple):
            return [None] * len(wanted)
        reached = tuple(x is not None for x in edge[0].edges)
        found = edge[0].backward([converted(x, float64) for x in given], reached)
        return [
            converted(by, x._cell.value.type.dtype) if on else None
            for by, (x, _), on in zip(found, self._operands, wanted)
        ]
