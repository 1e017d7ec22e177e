"""A model from files, as a layer."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from oarlock.formats import model_files
from oarlock.paddle._core.nests import leaves
from oarlock.paddle._opset.feeds import fed_tensor
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.layer.layers import Layer
from oarlock.paddle.static.input import InputSpec
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.placement import follows_inputs

if TYPE_CHECKING:
    from oarlock.paddle._opset.loaded import LoadedModel


class TranslatedLayer(Layer):
    """It starts in evaluation mode, and can be trained and saved again. Several outputs come as a list."""

    def __init__(self, model: LoadedModel) -> None:
        super().__init__()
        self._model, self.training = model, False
        self._saved_spec = [InputSpec(x.shape, x.dtype, x.name) for x in model.inputs]
        for position, parameter in enumerate(model.parameters.values()):
            self.add_parameter(f"param_{position}", parameter)

    def _input_spec(self) -> list[InputSpec]:
        return list(self._saved_spec)

    def _output_spec(self) -> list[InputSpec]:
        return [InputSpec(x.shape, x.dtype, f"output_{n}") for n, x in enumerate(self._model.outputs)]

    def forward(self, *inputs: Any) -> Tensor | list[Tensor]:
        given = leaves(inputs)
        fed = [*map(fed_tensor, self._model.inputs, given), *given[len(self._model.inputs) :]]
        stored = list(self._parameters.data.values())
        if self.training or state.transforms_calls(fed + stored):
            results = self._model.run(fed, dict(zip(self._model.parameters, stored)), self.training)
        else:
            results = follows_inputs(self._model.infer)(fed, stored)
        return results[0] if len(results) == 1 else results


def load(
    path: str | os.PathLike[str], *, model_filename: str | None = None, params_filename: str | None = None
) -> TranslatedLayer:
    """The model with that prefix, in either format, or the one with those file names in that folder."""
    from oarlock.paddle._opset.loaded import LoadedModel

    return TranslatedLayer(LoadedModel(*model_files.paths_of(path, model_filename, params_filename)))
