"""A program's calls as Paddle shows them, with the labels that guards put on them."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Mapping
from typing import Any

from oarlock.devices import registry
from oarlock.formats import model
from oarlock.graph import Value
from oarlock.ops.control import assumed
from oarlock.ops.creation import constant
from oarlock.ops.linear import linear
from oarlock.paddle._core.nests import listed
from oarlock.paddle._opset import interpreter
from oarlock.paddle._tensor import Tensor
from oarlock.passes.decomposition import body_of
from oarlock.runtime.tensor import state, views
from oarlock.runtime.tensor.tracing import Trace

_UNLISTED = (constant, assumed)
# They say where a call runs, or in how many pieces.
_LABELS = ("op_device", "ipu_index", "ipu_stage", "serialize_factor", "serialize_mode")
_Relabel = Callable[[str, Any], None]


class Operation:
    """One call in a program. It is its own `desc`."""

    def __init__(self, type: str, attrs: Mapping[str, Any], relabel: _Relabel | None = None) -> None:
        self.type, self._attrs, self._relabel = type, {"op_device": "", **attrs}, relabel

    @property
    def desc(self) -> Operation:
        return self

    def name(self) -> str:
        """The operator's name, with the prefix of Paddle's dialect."""
        return f"pd_op.{self.type}"

    def has_attr(self, name: str) -> bool:
        """Whether the call has that attribute or label."""
        return name in self._attrs

    def attr(self, name: str) -> Any:
        """The value of an attribute or a label."""
        if name not in self._attrs:
            raise ValueError(f"{self.type} has no attribute {name!r}")
        return self._attrs[name]

    def attrs(self) -> dict[str, Any]:
        """The attributes and the labels."""
        return dict(self._attrs)

    all_attrs = attrs

    def _set_attr(self, name: str, val: Any) -> None:
        """Sets a label. An attribute that would change the result is refused."""
        if name not in _LABELS or self._relabel is None:
            raise NotImplementedError(f"Oarlock cannot set {name!r} on a recorded {self.type}")
        self._attrs[name] = val
        self._relabel(name, val)


def _relabel(trace: Trace, call: Value, name: str, value: Any) -> None:
    trace.labels[call] = {**trace.labels.get(call, {}), name: value}


def operations_of(trace: Trace) -> list[Operation]:
    """As in Paddle, a linear layer is a product and a sum."""
    found = []
    for node in trace.graph.nodes:
        labels = trace.labels.get(node.outputs[0], {}) if node.outputs else {}
        body = body_of(node) if node.op is linear else None
        parts = [x for x in (body.nodes if body else [node]) if x.op not in _UNLISTED]
        relabel = functools.partial(_relabel, trace, node.outputs[0]) if node.outputs else None
        found += [Operation(x.op.name, {**x.attrs, **labels}, relabel) for x in parts]
    return found


def device_guard(device: str | None = None) -> contextlib.AbstractContextManager[None]:
    """Labels the calls that the block records with `op_device`. They run on the executor's place even so."""
    if device is not None and not isinstance(device, str):
        raise ValueError(f"The Attr(device) should be a string or None. But received {type(device).__name__}")
    if device:
        try:
            registry.parse(device.removesuffix(":all"))
        except ValueError as error:
            raise ValueError(f"The Attr(device) should be a device. But received {device}. {error}") from None
    return state.labelled(op_device=device or None)


Slots = Mapping[str, Any] | None


def _named(slots: Slots, mark: str, tensors: dict[str, Tensor]) -> dict[Any, list[str]]:
    """The slots with a name in place of each tensor. The names are entered in `tensors`."""
    names: dict[str, list[str]] = {}
    for slot, given in (slots or {}).items():
        names[slot] = [f"{mark}{slot}{n}" for n in range(len(listed(given)))]
        tensors.update(zip(names[slot], listed(given)))
    return names


def call_legacy(type: str, inputs: Slots, outputs: Slots, attrs: Slots) -> None:
    """Calls an operator by its legacy name. The tensors in `outputs` become its results."""
    values: dict[str, Tensor] = {}
    targets: dict[str, Tensor] = {}
    plain = interpreter.legacy_attributes(attrs or {})
    operation = model.Operation(type, _named(inputs, "<", values), plain, _named(outputs, ">", targets))
    interpreter.run_operation(operation, values, training=not plain.get("is_test", False))
    for name, target in targets.items():
        if values.get(name) is not None:
            views.become(target, values[name])
            if target._name is not None:
                target.name = target._name  # a program's name now stands for the result
