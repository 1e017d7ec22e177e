"""Which calls may work on the terms of a sum that is spread over ranks, and leave the adding for later."""

from __future__ import annotations

import enum
import functools
from collections.abc import Sequence

from oarlock.graph import Attrs, Composite, Op, Value, types_of
from oarlock.graph.dtypes import FLOATS
from oarlock.ops.autodiff import Types
from oarlock.runtime.execute.calls import CallInfo


class Role(enum.Enum):
    TERM = enum.auto()
    # Finite and not zero. With any other, terms could give NaN where their sum does not.
    FACTOR = enum.auto()
    OTHER = enum.auto()


# None of these makes its operands larger, which would be more to send in the end.
_IN_ALL = {"add", "subtract", "neg", "concat", "detach", "reshape", "transpose", "sum", "cast"}


def role_of_number(number: complex) -> Role:
    return Role.FACTOR if 0 < abs(number) < float("inf") else Role.OTHER


def _primitive_is_linear(op: Op, inputs: Types, attrs: Attrs, roles: Sequence[Role]) -> bool:
    first = inputs[0]
    if first is None or first.dtype not in FLOATS:
        return False
    if op.name == "cast" and not (
        attrs["dtype"] in FLOATS and attrs["dtype"].itemsize >= max(first.dtype.itemsize, 4)
    ):
        return False  # it would round each term
    if op.name in ("add", "subtract") and inputs[1] is not first:
        return False
    if op.name in _IN_ALL:
        return set(roles) == {Role.TERM}
    if op.name == "multiply":
        return set(roles) == {Role.TERM, Role.FACTOR}
    if op.name == "divide":
        return [*roles] == [Role.TERM, Role.FACTOR]
    return op.name == "strided_slice" and Role.TERM not in roles[1:]


def _roles(op: Op, inputs: Types, attrs: Attrs, roles: Sequence[Role]) -> list[Role] | None:
    """Those of the results, or None if a term meets something that needs its sum."""
    if isinstance(op, Composite):
        body = op.decomposition(inputs, attrs)
        known: dict[Value | None, Role] = dict(zip(body.inputs, (x for x, y in zip(roles, inputs) if y)))
        for node in body.nodes:
            given = [known.get(x, Role.OTHER) for x in node.inputs]
            if (found := _roles(node.op, types_of(node.inputs), node.attrs, given)) is None:
                return None
            known.update(zip(node.outputs, found))
        return [known.get(y, Role.OTHER) for y in body.outputs]
    if Role.TERM in roles:
        return [Role.TERM] if _primitive_is_linear(op, inputs, attrs, roles) else None
    return [role_of_number(attrs["value"])] if op.name == "constant" else []


@functools.lru_cache(maxsize=4096)
def is_linear(call: CallInfo, roles: tuple[Role, ...]) -> bool:
    return _roles(call.op, call.inputs, call.attrs, roles) is not None
