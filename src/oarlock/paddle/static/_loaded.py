"""Programs that were read from a model's files."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from oarlock.formats import model_files
from oarlock.paddle._opset.feeds import fed_tensor
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.static._program import Program
from oarlock.paddle.static._scope import Scope
from oarlock.paddle.static.input import InputSpec
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.placement import moved, settle
from oarlock.runtime.tensor.tracing import traced


class LoadedProgram(Program):
    """An inference model from files. It can be run, but not built upon."""

    def __init__(self, graph: model_files.Source, parameters: model_files.Source | None) -> None:
        from oarlock.paddle._opset.loaded import LoadedModel

        super().__init__()
        with state.isolated():
            self._model = LoadedModel(graph, parameters)
        for declared in (*self._model.inputs, *self._model.outputs):
            type = InputSpec(declared.shape, declared.dtype)._type_in(self._trace.sizes)
            self._trace.names[declared.name] = traced(self._trace.argument(type))

    def _state(self) -> dict[str, Any]:
        return self._model.parameters

    def _run(self, feed: Mapping[str, Any], wanted: Sequence[Tensor], scope: Scope) -> list[Tensor]:
        if missing := [x.name for x in self._model.inputs if x.name not in feed]:
            raise ValueError(f"run: the feed lacks the input {', '.join(map(repr, missing))}")
        device = state.current_device()
        inputs = [moved(fed_tensor(x, feed[x.name]), device) for x in self._model.inputs]
        found = {name: scope._current(x) for name, x in self._state().items()}
        for tensor in found.values():
            settle(tensor, device)
        found |= dict(zip([x.name for x in self._model.outputs], self._model.run(inputs, found)))
        if strays := [x.name for x in wanted if x.name not in found]:
            raise ValueError(f"run: {strays[0]!r} is not an output of the model in {self._model.title}")
        return [found[x.name] for x in wanted]
