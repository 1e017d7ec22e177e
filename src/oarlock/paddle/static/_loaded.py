"""Programs that were read from a model's files."""

from __future__ import annotations

from typing import Any

from oarlock.formats import model_files
from oarlock.paddle.static._program import Program
from oarlock.paddle.static.input import InputSpec
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.tracing import traced


class LoadedProgram(Program):
    """An inference model from files. It can be run, but not built upon."""

    def __init__(self, graph: model_files.Source, parameters: model_files.Source | None) -> None:
        from oarlock.paddle._opset.loaded import LoadedModel

        super().__init__()
        with state.isolated():
            self._model = LoadedModel(graph, parameters)
        self._declared: list[Any] = list(self._model.parameters.values())
        for declared in (*self._model.inputs, *self._model.outputs):
            type = InputSpec(declared.shape, declared.dtype)._type_in(self._trace.sizes)
            self._trace.names[declared.name] = traced(self._trace.argument(type))

    def _state(self) -> dict[str, Any]:
        return self._model.parameters
