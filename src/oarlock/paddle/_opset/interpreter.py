"""Runs one operation of a model, or one that a program describes as a model would, as a call on tensors."""

from __future__ import annotations

import ast
from collections.abc import Collection, Mapping, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from oarlock.formats.model import Operation
from oarlock.graph import DType
from oarlock.paddle._core.dtypes import VarType, dtype_attribute
from oarlock.paddle._core.scalar import Scalar
from oarlock.paddle._opset import (
    operators,  # noqa: F401
    ragged,
    schema,
)
from oarlock.paddle._tensor import Tensor

Values = dict[str, Any]


def legacy_attributes(given: Mapping[str, Any]) -> dict[str, Any]:
    """A program's attributes, as a legacy model would hold them."""

    def plain(attr: Any, name: str = "") -> Any:
        if name.endswith("dtype") and isinstance(attr, int):
            return dtype_attribute(attr)
        if isinstance(attr, Scalar):
            return attr.value()
        if isinstance(attr, np.ndarray | np.generic):
            return attr.tolist()
        if isinstance(attr, list | tuple):
            return [plain(item) for item in attr]
        return int(attr) if isinstance(attr, VarType) else attr.name if isinstance(attr, DType) else attr

    return {name: plain(attr, name) for name, attr in given.items() if attr is not None}


def run_operation(
    operation: Operation, values: Values, training: bool, legacy: bool = True, single: Collection[str] = (),
    read: Collection[str] | None = None,
) -> None:  # fmt: skip
    """Adds its results to `values`, or at least those that are `read`.

    Those that are named in `single` have one axis, and not none.
    """
    declared = schema.find(operation.kind, legacy)
    if declared is None:
        raise NotImplementedError(f"Oarlock does not have the operator {operation.kind}")
    if legacy:
        operands = [_legacy_operand(text, operation, values) for text in declared.operands]
    else:
        operands = operands_of(operation, values)
    modes = {"is_test": not training}
    if "is_test" in operation.attrs:
        modes["saved_for_test"] = operation.attrs["is_test"]
    results = declared.function(*operands, **declared.attributes(operation.attrs | modes))
    slots = declared.results if legacy else list(operation.outputs)
    keep_results(results, slots, operation, operands, values, single, read)


def operands_of(operation: Operation, values: Values) -> list[Any]:
    return [values[names[0]] if names else None for names in operation.inputs.values()]


def keep_results(
    results: Any, slots: Sequence[Any], operation: Operation, operands: list[Any], values: Values,
    single: Collection[str], read: Collection[str] | None = None,
) -> None:  # fmt: skip
    for slot, result in zip(slots, results if isinstance(results, tuple) else (results,)):
        spread = isinstance(slot, str) and slot.endswith("*")
        names = operation.outputs.get(slot.rstrip("*") if spread else slot, ())
        if isinstance(result, FunctionType):
            if not any(read is None or name in read for name in names):
                continue
            result = result()
        for name, value in zip(names, result if spread else [result]):
            if isinstance(value, Tensor):
                if value.ndim == 0 and name in single:
                    value = value.reshape([1])
                if not any(value is operand for operand in operands):
                    value._view = None  # a model's values share no memory
                    ragged.inherit(value, operands)
            values[name] = value


def _legacy_operand(text: str, operation: Operation, values: Values) -> Any:
    found = None
    for name in text.split("|"):
        if not name.rstrip("*").isidentifier():
            return ast.literal_eval(name)
        if names := operation.inputs.get(name.rstrip("*")):
            return [values[one] for one in names] if name.endswith("*") else values[names[0]]
        if (found := operation.attrs.get(name, found)) not in (None, [], ""):
            break
    return found
