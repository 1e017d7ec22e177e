"""A call's operator, attributes and types, checked once and then found by lookup."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from oarlock.graph import Attrs, Graph, Op, TensorType, build
from oarlock.ops.autodiff import Backward, Flags, backward_of
from oarlock.passes.checks import can_fail

_CAPACITY = 1 << 14

known: dict[Hashable, CallInfo] = {}


class CallInfo:
    __slots__ = (
        "_backwards",
        "_differentiable",
        "attrs",
        "differentiable",
        "fallible",
        "inputs",
        "op",
        "outputs",
    )

    def __init__(self, op: Op, inputs: tuple[TensorType | None, ...], attrs: Attrs) -> None:
        self.op, self.inputs, self.attrs = op, inputs, attrs
        self.outputs = op.infer(inputs, attrs)
        # Only a call that can fail while it runs pays for finding the user's line.
        self.fallible = any(map(can_fail, self.graph().nodes))
        self._differentiable = tuple(type.dtype.differentiable for type in self.outputs)
        self.differentiable = any(self._differentiable)
        self._backwards: dict[Any, Backward] = {}

    def graph(self) -> Graph:
        return build(lambda *operands: self.op.results(*operands, **self.attrs), self.inputs)

    def backward(self, wanted: Flags, given: Flags) -> Backward:
        found = self._backwards.get((wanted, given))
        if found is None:
            found = backward_of(self.op, self.attrs, self.inputs, self.outputs, wanted, given)
            self._backwards[wanted, given] = found
        return found

    def saves(self, wanted: Flags) -> Flags:
        """What the tape must keep, whichever results turn out to have gradients."""
        try:
            return self.backward(wanted, self._differentiable).saves
        except NotImplementedError:
            return ()  # reported by the backward pass, if there ever is one


def learn(key: Hashable, op: Op, inputs: tuple[TensorType | None, ...], attrs: Attrs) -> CallInfo:
    if len(known) >= _CAPACITY:
        known.clear()
    return known.setdefault(key, CallInfo(op, inputs, attrs))
