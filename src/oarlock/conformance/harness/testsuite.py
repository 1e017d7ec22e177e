"""Makes an `Operator` from the `inputs`, `outputs` and `attrs` of an `OpTest`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from oarlock.conformance.harness._calls import named
from oarlock.conformance.harness.op import Operator, ScopeCall
from oarlock.paddle.static import Scope


def create_op(
    scope: Scope,
    op_type: str,
    inputs: Mapping[str, Any],
    outputs: Mapping[str, Any],
    attrs: Mapping[str, Any],
) -> ScopeCall:
    """Each array goes by its own name, or else by its slot's."""
    slots = {slot: list(arrays) for side in (inputs, outputs) for slot, arrays in named(side).items()}
    return Operator(op_type, **slots, **(attrs or {}))


def set_input(scope: Scope, op: ScopeCall, inputs: Mapping[str, Any], place: Any) -> None:
    """Puts the arrays into the scope."""
    for arrays in named(inputs).values():
        for name, array in arrays.items():
            scope.var(name).set(array, place)
