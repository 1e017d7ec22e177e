"""Traces one call of a layer or a function into a program."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from oarlock.graph.location import user_line
from oarlock.paddle._core.nests import map_leaves
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.jit._rewrite import calls, regions
from oarlock.paddle.jit._rewrite.numbers import alone
from oarlock.paddle.jit._rewrite.unusable import usable
from oarlock.paddle.nn.layer.layers import calling_through
from oarlock.paddle.static._program import Program
from oarlock.paddle.static.input import InputSpec
from oarlock.paddle.tensor.creation import to_tensor
from oarlock.runtime.capture.lists import TensorList
from oarlock.runtime.tensor.base import wrap
from oarlock.runtime.tensor.tracing import Traced, UntraceableError, traced


def _argument_names(function: Callable[..., Any], count: int) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    names = [x.name for x in parameters if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
    return [*names, *(f"x{n}" for n in range(len(names), count))][:count]


def _tensors(results: Any) -> list[Tensor]:
    """As in Paddle, those of a dict come in the order of their keys."""
    results = usable(calls.current(results))
    if isinstance(results, TensorList) and not results.is_plain:
        raise UntraceableError(
            f"{user_line()}: the function returns a list whose length depends on the data; stack its tensors"
        )
    if isinstance(results, dict):
        results = [results[key] for key in sorted(results)]
    if isinstance(results, list | tuple | TensorList):
        return [x for part in results for x in _tensors(part)]
    result = alone(results)
    return [] if result is None else [result if isinstance(result, Tensor) else to_tensor(result)]


class ConcreteProgram:
    """What a function computes from inputs of one description.

    `inputs` and `outputs` are flat lists of the `main_program`'s tensors.
    """

    def __init__(
        self, function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]
    ) -> None:
        self.function, self.main_program = function, Program()
        self.inputs: list[Tensor] = []
        self._places: dict[tuple[Any, ...], str] = {}  # each input's name, by the way to it in the arguments
        names = _argument_names(getattr(function, "forward", function), len(args))
        args = [self._stand_ins(nest, name, (n,)) for n, (name, nest) in enumerate(zip(names, args))]
        keywords = {name: self._stand_ins(nest, name, (name,)) for name, nest in keywords.items()}
        trace = self.main_program._trace
        with regions.exporting(function), calling_through(calls.rewritten), trace.recording():
            values = list(map(trace.local, _tensors(calls.rewritten(function)(*args, **keywords))))
        self.outputs: list[Any] = [wrap(Traced(value)) for value in values]

    @property
    def parameters(self) -> list[Tensor]:
        """Those that the function uses."""
        return self.main_program.all_parameters()

    def _stand_ins(self, nest: Any, name: str, place: tuple[Any, ...]) -> Any:
        """As in Paddle, an input with no name of its own is called after its key, or else its position."""
        program = self.main_program
        if isinstance(nest, dict):
            made = {key: self._stand_ins(nest[key], str(key), (*place, key)) for key in sorted(nest)}
            return {key: made[key] for key in nest}
        if isinstance(nest, list | tuple):
            items = [self._stand_ins(x, f"{name}_{n}", (*place, n)) for n, x in enumerate(nest)]
            return type(nest)(*items) if hasattr(nest, "_fields") else type(nest)(items)
        if not isinstance(spec := described(nest), InputSpec):
            return nest
        tensor: Any = program._trace.argument(spec._type_in(program._trace.sizes))
        name = spec.name or (f"{name}_{len(self.inputs)}" if name in program._feeds else name)
        tensor._name = self._places[place] = name
        tensor._tracked = not spec.stop_gradient and spec.dtype.differentiable
        if name in program._feeds:
            raise ValueError(f"two inputs are named {name!r}")
        program._feeds[name] = program._trace.names[name] = traced(tensor)
        self.inputs.append(program.var(name))
        return tensor


def described(nest: Any) -> Any:
    """The same nest, with an `InputSpec` for each tensor."""
    return map_leaves(lambda x: InputSpec(x._shape, x.dtype) if isinstance(x, Tensor) else x, nest)
