"""All that a device plug-in needs from Oarlock. `docs/writing-a-device.md` walks through one."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from oarlock.devices.graph_device import GraphDevice
from oarlock.devices.kernel_device import KernelDevice, Kernels
from oarlock.devices.protocol import AbsentError, Properties, UnsupportedError
from oarlock.devices.streams import Event, Stream
from oarlock.graph import OPS, Composite, Graph, Node, Primitive, TensorType, Value
from oarlock.ops.custom import CustomOperator, Example, example

__all__ = [
    "AbsentError", "Event", "Graph", "GraphDevice", "KernelDevice", "Kernels", "Node", "Properties", "Stream",
    "TensorType", "UnsupportedError", "Value", "example", "operator", "ops",
]  # fmt: skip

ops = SimpleNamespace(**OPS)  # for the bodies of custom operators


class _Operator(CustomOperator):
    def __call__(self, *operands: Any, **attrs: Any) -> Any:
        """On a program's tensors, or on the values in another operator's body."""
        from oarlock.paddle._core.custom import call_custom  # Paddle's API imports the start-up device

        in_body = any(isinstance(x, Value) for x in operands)
        results = self.op.results(*operands, **attrs) if in_body else call_custom(self.op, operands, attrs)
        return results[0] if len(results) == 1 else results


def operator(
    *examples: Example, reference: Callable[..., Any] | None = None
) -> Callable[[Callable[..., Any]], _Operator]:
    """A decorator that makes a function of values into an operator of the same name.

    With a NumPy `reference`, the function is a type rule instead: it gets and gives `TensorType`s.
    """

    def define(function: Callable[..., Any]) -> _Operator:
        name = function.__name__
        op = Primitive(name, function, reference, host=True) if reference else Composite(name, function)
        return _Operator(op, examples)

    return define
