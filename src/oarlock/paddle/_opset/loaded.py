"""Runs a model's operations as calls on tensors, so a model can be run, traced or trained like any code."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from oarlock.formats import lifetimes, model_files
from oarlock.formats.files import FormatError, about
from oarlock.formats.model import Block, Model, Operation, check_uses
from oarlock.graph import sizes
from oarlock.paddle._opset import control, schema
from oarlock.paddle._opset.feeds import fed_tensor, type_text
from oarlock.paddle._opset.interpreter import Values, keep_results, operands_of, run_operation
from oarlock.paddle._opset.tuning import Tuning
from oarlock.paddle._parameter import Parameter
from oarlock.paddle._tensor import Tensor, tensor_from_array
from oarlock.runtime.capture.function import Function
from oarlock.runtime.lazy.values import Lazy
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.base import wrap
from oarlock.runtime.tensor.dispatch import value_of
from oarlock.runtime.tensor.tracing import UntraceableError

_CONTROL = ("if", "while")
# What an operator may raise when a file gives it the wrong operands or attributes.
_MISUSES = (ArithmeticError, AttributeError, LookupError, NotImplementedError, TypeError, ValueError)


class _OperationError(ValueError):
    pass


class _Inference(NamedTuple):
    function: Function
    integers: list[Lazy]  # the parameters that may serve as sizes, and so are part of the trace


class LoadedModel:
    """A model and its parameters, read from files or from their contents. Absent parameters are zeros."""

    _inference: _Inference | None = None

    def __init__(self, graph: model_files.Source, parameters: model_files.Source | None) -> None:
        self.title, model = model_files.title_of(graph), model_files.read_graph(graph)
        self.inputs, self.outputs, self._model = model.inputs, model.outputs, model
        _require_known(model, self.title)
        with about(f"cannot read the model in {self.title}"):
            check_uses(model.block)
            lifetimes.mark(model.block)
        self.free_axes = [[size < 0 for size in declared.shape] for declared in model.inputs]
        if parameters is None:
            with about(f"the parameters of the model in {self.title}"):
                arrays = {x.name: np.zeros(x.shape, x.dtype.numpy) for x in model.parameters}
        else:
            arrays = model_files.read_parameters(parameters, model)
        self.parameters: dict[str, Parameter] = {}
        for name, trainable in {x.name: x.trainable for x in model.parameters}.items():
            stored = tensor_from_array(arrays.pop(name))
            self.parameters[name] = Parameter(stored, trainable and stored.dtype.differentiable, name=name)
        self._integers = [n for n, x in enumerate(self.parameters.values()) if not x.dtype.differentiable]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_inference": None}

    def infer(self, inputs: Sequence[Tensor], parameters: Sequence[Tensor]) -> list[Any]:
        """`run` in evaluation mode and without gradients, on parameters in the model's order."""
        self._require_count(inputs)
        integers, known = [value_of(parameters[n]) for n in self._integers], self._inference
        if known is None or known.integers != integers:
            names = list(self.parameters)
            fixed = {names[n]: Parameter(wrap(x), False) for n, x in zip(self._integers, integers)}  # type: ignore[arg-type]
            function = Function(
                lambda xs, held: self.run(xs, dict(zip(names, held)) | fixed), self.free_axes, tune=Tuning()
            )
            known = self._inference = _Inference(function, integers)
        return [*map(wrap, known.function([*map(value_of, inputs)], parameters))]

    def _require_count(self, inputs: Sequence[Tensor]) -> None:
        if len(inputs) != len(self.inputs):
            names = [x.name for x in self.inputs]
            raise ValueError(f"the model in {self.title} takes the inputs {names}, but got {len(inputs)}")

    def run(
        self, inputs: Sequence[Tensor], parameters: dict[str, Any] | None = None, training: bool = False
    ) -> list[Tensor]:
        self._require_count(inputs)
        stored = [(parameters or self.parameters)[x.name] for x in self._model.parameters]
        try:
            results = self._block(self._model.block, {}, [*inputs, *stored], training)
            if missing := [x.name for x, y in zip(self.outputs, results) if not isinstance(y, Tensor)]:
                raise _OperationError(f"Oarlock does not compute its value {missing[0]!r}")
            return results
        except _OperationError as error:
            for declared, given in zip(self.inputs, inputs):
                fed_tensor(declared, given, exact=True)
            fed = ", ".join(f"{x.name!r} of {type_text(given)}" for x, given in zip(self.inputs, inputs))
            raise ValueError(f"the model in {self.title} cannot run on {fed}: {error}") from None

    def _block(self, block: Block, outer: Values, arguments: Sequence[Any], training: bool) -> list[Any]:
        values = outer | dict(zip(block.arguments, arguments, strict=True))
        for operation in block.operations:
            try:
                self._operation(operation, values, training)
            except (_OperationError, UntraceableError):
                raise
            except sizes.UnknownSizeError as error:
                raise UntraceableError(f"{operation.kind}: {error}") from None
            except MemoryError as error:
                cause = str(error) or "there is not enough memory"
                raise MemoryError(f"the model in {self.title}, at {operation.kind}: {cause}") from None
            except _MISUSES as error:
                problem = operation.note or f"at its operator {operation.kind}, {error}"
                # In a branch that may never run, or with sizes from data, only eager code shows a real fault.
                trace = state.current_trace()
                doubtful = trace is not None and (trace.parent is not None or bool(trace.sizes.data_symbols))
                raise (UntraceableError if doubtful else _OperationError)(problem) from None
            for name in operation.spent:
                values.pop(name, None)
        if missing := [name for name in block.results if name not in values]:
            raise _OperationError(f"Oarlock does not compute its value {missing[0]!r}")
        return [values[name] for name in block.results]

    def _operation(self, operation: Operation, values: Values, training: bool) -> None:
        if operation.kind not in _CONTROL:
            model = self._model
            return run_operation(operation, values, training, model.legacy, model.single, operation.wanted)
        operands = operands_of(operation, values)
        results = tuple(self._control(operation, operands, values, training))
        keep_results(results, list(operation.outputs), operation, operands, values, ())

    def _control(self, operation: Operation, operands: list[Any], values: Values, training: bool) -> Any:
        def run(block: Block, *arguments: Any) -> Any:
            return self._block(block, values, arguments, training)

        if operation.kind == "if":
            then, otherwise = operation.blocks
            return control.branch(operands[0], lambda: run(then), lambda: run(otherwise))
        (body,) = operation.blocks
        return control.loop(lambda *state: run(body, *state), *operands)


def _require_known(model: Model, title: str) -> None:
    found = [(x, schema.find(x.kind, model.legacy)) for x in model.block.walk() if x.kind not in _CONTROL]
    problems = [f"holds what Oarlock cannot: {', '.join(model.lacking)}"] if model.lacking else []
    if lacking := sorted({operation.kind for operation, declared in found if declared is None}):
        problems.append(f"has operators that Oarlock does not: {', '.join(lacking)}")
    if problems:
        raise FormatError(f"the model in {title} {'; and it '.join(problems)}")
    for operation, declared in found:
        if declared is not None:
            with about(f"the operator {operation.kind} of the model in {title}"):
                declared.require_kinds(operation.attrs)
