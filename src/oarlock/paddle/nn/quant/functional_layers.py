"""Functions as layers, so that a quantiser can find and wrap their calls."""

from __future__ import annotations

from typing import Any

from oarlock.paddle._core.publish import FUNCTIONS
from oarlock.paddle.nn.layer.layers import Layer

_NAMES = ["add", "concat", "divide", "flatten", "matmul", "multiply", "reshape", "subtract", "transpose"]
__all__ = ["FloatFunctionalLayer", *_NAMES]


class FloatFunctionalLayer(Layer):
    """The base of those layers."""

    _function: str

    def forward(self, *args: Any, **keywords: Any) -> Any:
        return FUNCTIONS[self._function](*args, **keywords)


for _name in _NAMES:
    _members = {"_function": _name, "__module__": __name__, "__doc__": f"`paddle.{_name}`, as a layer."}
    globals()[_name] = type(_name, (FloatFunctionalLayer,), _members)
