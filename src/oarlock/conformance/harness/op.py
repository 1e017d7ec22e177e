"""`Operator`: a legacy operator that reads and writes the names of a scope."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np

from oarlock.formats.model import Operation
from oarlock.paddle._opset import interpreter
from oarlock.paddle._place import at
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.base._protos import OpProtoHolder, get_all_op_protos
from oarlock.paddle.static import Scope
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.dispatch import copy_of
from oarlock.runtime.tensor.placement import moved

__all__ = ["Operator", "get_all_op_protos", "make_scalar_proto"]


class ScopeCall(NamedTuple):
    """One use of an operator."""

    operation: Operation

    def type(self) -> str:
        return self.operation.kind

    def run(self, scope: Scope, place: Any) -> None:
        """Runs it there, and leaves its results in the scope.

        It gets selected rows as a whole tensor. An output of that kind keeps the rows that any input has.
        """
        operation = self.operation
        # An output may have the name of an input.
        outputs = {slot: [f">{name}" for name in names] for slot, names in operation.outputs.items()}
        marked = Operation(operation.kind, operation.inputs, operation.attrs, outputs)
        read = [name for names in operation.inputs.values() for name in names]
        partial = {name: scope._selected[name] for name in read if name in scope._selected}
        rows = [row for x in partial.values() for row in x.rows()]
        rows = rows if len({*rows}) == len(rows) else sorted({*rows})
        height = max([0, *(x.height() for x in partial.values()), *(row + 1 for row in rows)])
        with state.isolated(), state.grad_mode(False), at(place):
            whole = {
                name: partial[name].among(height) if name in partial else scope._get(name) for name in read
            }
            values = {name: moved(copy_of(x), state.current_device()) for name, x in whole.items()}
            interpreter.run_operation(marked, values, training=not operation.attrs.get("is_test", False))
            for name, result in values.items():
                if name.startswith(">") and isinstance(result, Tensor):
                    if partial and (selected := scope._selected.get(name[1:])):
                        selected.set_rows(rows)
                        selected.set_height(height)
                        result = result[np.array(rows, np.int64)]
                    scope._assign(name[1:], result)


def _names(given: Any) -> list[str] | None:
    listed = [given] if isinstance(given, str) else given
    return listed if isinstance(listed, list) and listed and all(isinstance(x, str) for x in listed) else None


def Operator(type: str, **given: Any) -> ScopeCall:
    """A keyword is a slot, with one name or several, or else an attribute."""
    proto = OpProtoHolder.instance().get_op_proto(type)
    inputs, outputs = (
        {slot.name: names for slot in side if (names := _names(given.get(slot.name)))}
        for side in (proto.inputs, proto.outputs)
    )
    attrs = {key: x for key, x in given.items() if key not in inputs and key not in outputs}
    return ScopeCall(Operation(type, inputs, interpreter.legacy_attributes(attrs), outputs))


def make_scalar_proto(value: complex) -> Any:
    """The message that holds this number in a model file."""
    message = resolve_name("oarlock.paddle.base.proto.framework_pb2:Scalar")
    if isinstance(value, complex):
        return message(type="COMPLEX128", c={"r": value.real, "i": value.imag})
    kind, field = {bool: ("BOOLEAN", "b"), int: ("LONG", "i"), float: ("FLOAT64", "r")}[type(value)]
    return message(type=kind, **{field: value})
