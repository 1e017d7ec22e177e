"""`to_static` and its switches. Eager code is compiled as it is, so they only note what `save` needs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from oarlock.paddle._core.nests import map_leaves
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.layer.layers import Layer
from oarlock.paddle.static.input import InputSpec
from oarlock.paddle.tensor.creation import to_tensor
from oarlock.runtime.tensor import state


def _described(argument: Any) -> Any:
    return InputSpec(argument._shape, argument.dtype) if isinstance(argument, Tensor) else argument


class StaticFunction:
    """A function, with the inputs that it was declared to take and those of its last call."""

    _route: ClassVar[Callable[..., Any] | None] = None  # an `IpuStrategy` puts its own way of calling here

    def __init__(self, function: Callable[..., Any], input_spec: Sequence[Any] | None) -> None:
        functools.update_wrapper(self, function)
        self.dygraph_function, self._input_spec = function, input_spec
        self._last_call: Any = None

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        # As in Paddle, an array is taken as a tensor.
        args = tuple(to_tensor(x) if isinstance(x, np.ndarray) else x for x in args)
        keywords = {name: to_tensor(x) if isinstance(x, np.ndarray) else x for name, x in keywords.items()}
        if self._input_spec is None and state.current_trace() is None:
            try:
                self._last_call = map_leaves(_described, (args, keywords))
            except TypeError:  # a container that cannot be rebuilt: `save` will ask for an input_spec
                self._last_call = None
        if StaticFunction._route is not None and state.current_trace() is None:
            return StaticFunction._route(self.dygraph_function, args, keywords)
        return self.dygraph_function(*args, **keywords)

    def __get__(self, instance: Any, owner: Any = None) -> StaticFunction:
        if instance is None:
            return self
        bound: dict[Any, StaticFunction] = vars(instance).setdefault("_static_functions", {})
        key = self.dygraph_function.__qualname__
        if key not in bound:
            bound[key] = StaticFunction(self.dygraph_function.__get__(instance, owner), self._input_spec)
        return bound[key]

    def rollback(self) -> Callable[..., Any]:
        """The plain function."""
        return self.dygraph_function


def to_static(
    function: Any = None,
    input_spec: Sequence[Any] | None = None,
    build_strategy: Any = None,
    backend: Any = None,
    *,
    full_graph: bool | None = None,
    property: bool = False,
) -> Any:
    """Marks a function or a layer for `save`. It still runs its own Python, so no result changes."""
    if function is None:
        return functools.partial(to_static, input_spec=input_spec)
    plain: Any = function.forward if isinstance(function, Layer) else function
    if isinstance(plain, StaticFunction):
        input_spec = plain._input_spec if input_spec is None else input_spec
        plain = plain.dygraph_function
    if not callable(plain):
        raise TypeError(f"to_static: needs a function or a Layer, not {type(function).__name__}")
    if not isinstance(function, Layer):
        return StaticFunction(plain, input_spec)
    vars(function)["forward"] = StaticFunction(plain, input_spec)
    return function


def not_to_static(func: Any = None) -> Any:
    """The function itself: no code is ever rewritten."""
    return not_to_static if func is None else func


def enable_to_static(enable_to_static_bool: bool) -> None:
    """Has no effect: a marked function runs in the same way as any other."""


def ignore_module(modules: Sequence[Any]) -> None:
    """Has no effect: no code is ever rewritten."""


def set_code_level(level: int = 100, also_to_stdout: bool = False) -> None:
    """Has no effect: there is no rewritten code to show."""


def set_verbosity(level: int = 0, also_to_stdout: bool = False) -> None:
    """Has no effect: there is no rewriting to log."""
