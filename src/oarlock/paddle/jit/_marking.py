"""`to_static` and its switches. Eager code is compiled as it is, so they only note what `save` needs."""

from __future__ import annotations

import contextlib
import functools
import inspect
import textwrap
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from oarlock.paddle._tensor import Tensor
from oarlock.paddle.jit._rewrite import calls, functions, regions
from oarlock.paddle.jit._tracing import ConcreteProgram, described
from oarlock.paddle.nn.layer.layers import Layer
from oarlock.paddle.static._program import Program
from oarlock.paddle.tensor.creation import to_tensor
from oarlock.runtime.tensor import state


class ProgramCache:
    """The programs that a marked function was asked for, by their inputs."""

    def __init__(self) -> None:
        self._entries: list[tuple[Any, ConcreteProgram]] = []  # inputs can be compared, but not hashed

    def __getitem__(self, inputs: Any) -> ConcreteProgram:
        for key, program in self._entries:
            if key == inputs:
                return program
        raise KeyError(inputs)

    def __len__(self) -> int:
        return len(self._entries)

    def concrete_programs(self) -> list[ConcreteProgram]:
        """All of them, oldest first."""
        return [program for _, program in self._entries]

    def clear(self) -> None:
        """Forgets them, so that each is traced again."""
        self._entries.clear()


class StaticFunction:
    """A function, with the inputs that it was declared to take and those of its last call."""

    _route: ClassVar[Callable[..., Any] | None] = None  # an `IpuStrategy` puts its own way of calling here

    def __init__(self, function: Callable[..., Any], input_spec: Sequence[Any] | None) -> None:
        if not isinstance(input_spec, list | tuple | None):
            raise TypeError(f"input_spec must be a list, not {type(input_spec).__name__}")
        functools.update_wrapper(self, function)
        self.dygraph_function, self._input_spec = function, input_spec
        self._last_call: Any = None
        self.program_cache = ProgramCache()

    def __getstate__(self) -> dict[str, Any]:
        """A copy of a layer has parameters of its own, and so other programs."""
        return vars(self) | {"program_cache": ProgramCache()}

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        # As in Paddle, an array is taken as a tensor.
        args = tuple(to_tensor(x) if isinstance(x, np.ndarray) else x for x in args)
        keywords = {name: to_tensor(x) if isinstance(x, np.ndarray) else x for name, x in keywords.items()}
        if self._input_spec is None and state.current_trace() is None:
            try:
                self._last_call = described((args, keywords))
            except TypeError:  # a container that cannot be rebuilt: `save` will ask for an input_spec
                self._last_call = None
        if StaticFunction._route is not None and state.current_trace() is None:
            return StaticFunction._route(self.dygraph_function, args, keywords, self._input_spec or ())
        is_exported = bool(regions.export.snapshots)
        return (calls.rewritten(self.dygraph_function) if is_exported else self.dygraph_function)(
            *args, **keywords
        )

    def __get__(self, instance: Any, owner: Any = None) -> StaticFunction:
        if instance is None:
            return self
        bound: dict[Any, StaticFunction] = vars(instance).setdefault("_static_functions", {})
        key = self.dygraph_function.__qualname__
        if key not in bound:
            bound[key] = StaticFunction(self.dygraph_function.__get__(instance, owner), self._input_spec)
        return bound[key]

    def rollback(self) -> Callable[..., Any]:
        """The plain function. A layer that was marked gets it back as its `forward`."""
        if getattr(self.class_instance, "__dict__", {}).get("forward") is self:
            vars(self.class_instance)["forward"] = self.dygraph_function
        return self.dygraph_function

    def train(self) -> None:
        """Has no effect on a function. A method follows its layer's mode."""
        if isinstance(self.class_instance, Layer):
            raise RuntimeError("a marked method is in the mode of its layer: call the layer's train or eval")

    eval = train

    @property
    def code(self) -> str:
        """The source of what a call runs, which is the function's own."""
        return textwrap.dedent(inspect.getsource(self.dygraph_function))

    @property
    def class_instance(self) -> Any:
        """The object whose method this is, or None."""
        return getattr(self.dygraph_function, "__self__", None)

    def _described_call(self) -> tuple[Sequence[Any], dict[str, Any]]:
        if self._input_spec is not None:
            return self._input_spec, {}
        if self._last_call is None:
            raise ValueError(
                "the inputs are not known: give an input_spec, or call the marked function first"
            )
        return self._last_call  # type: ignore[no-any-return]

    def _program_for(self, args: Sequence[Any], keywords: dict[str, Any]) -> ConcreteProgram:
        if state.current_program() is not None:
            raise RuntimeError("a marked function's program is only available in dynamic mode")
        try:
            call = inspect.signature(self.dygraph_function).bind_partial(*args, **keywords)
        except TypeError as error:
            raise TypeError(f"the inputs do not fit the marked function: {error}") from None
        call.apply_defaults()
        key = described(dict(call.arguments)), getattr(self.class_instance, "training", None)
        with contextlib.suppress(KeyError):
            return self.program_cache[key]
        self.program_cache._entries.append((key, program := ConcreteProgram(self, args, keywords)))
        return program

    def get_concrete_program(self, *args: Any, **keywords: Any) -> tuple[ConcreteProgram, StaticFunction]:
        """The program for these `InputSpec`s or example inputs, and what runs it."""
        return self._program_for(args, keywords), self

    def concrete_program_specify_input_spec(self, input_spec: Sequence[Any] | None = None) -> ConcreteProgram:
        """The program for those inputs, or else for the declared ones, or else for those of the last call."""
        return self._program_for(*(self._described_call() if input_spec is None else (input_spec, {})))

    @property
    def concrete_program(self) -> ConcreteProgram:
        """The program for the declared inputs, or else for those of the last call. It is traced once."""
        return self.concrete_program_specify_input_spec()

    @property
    def main_program(self) -> Program:
        """The `Program` of `concrete_program`."""
        return self.concrete_program.main_program

    @property
    def inputs(self) -> list[Tensor]:
        """The inputs of `main_program`."""
        return list(self.concrete_program.inputs)

    @property
    def outputs(self) -> list[Tensor]:
        """The results of `main_program`, as a flat list."""
        return list(self.concrete_program.outputs)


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
    """Marks a function, or a layer's `forward`, to run as plain Python while a model is exported."""
    if func is None:
        return not_to_static
    plain = getattr(func, "forward", func)
    plain = getattr(plain, "dygraph_function", plain)
    functions.left_alone.add(getattr(plain, "__func__", plain))
    return func


class ProgramTranslator:
    """Holds the switch of `enable_to_static`. A marked function runs in the same way in either case."""

    enable_to_static = True

    def enable(self, enable_to_static: bool) -> None:
        """Sets the switch for the whole process."""
        if not isinstance(enable_to_static, bool):
            raise TypeError(f"enable_to_static: needs a bool, not {type(enable_to_static).__name__}")
        ProgramTranslator.enable_to_static = enable_to_static


def enable_to_static(enable_to_static_bool: bool) -> None:
    """Has no effect on results: a marked function runs in the same way as any other."""
    ProgramTranslator().enable(enable_to_static_bool)


def ignore_module(modules: Sequence[Any]) -> None:
    """Makes these modules, and those inside them, run as plain Python while a model is exported."""
    functions.ignored_modules.update(module.__name__ for module in modules)


def set_code_level(level: int = 100, also_to_stdout: bool = False) -> None:
    """Has no effect: the rewritten code is never turned into text."""


def set_verbosity(level: int = 0, also_to_stdout: bool = False) -> None:
    """Has no effect: the rewrite keeps no log."""
