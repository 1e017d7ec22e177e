"""Traces a layer or a saved model, and writes it as ONNX."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from oarlock.formats import model_files
from oarlock.paddle.jit._saving import traced_model
from oarlock.paddle.jit.translated_layer import TranslatedLayer
from oarlock.paddle.static.input import InputSpec
from oarlock.runtime.tensor import state

_Path = str | os.PathLike[str]


def export(
    layer: Any, path: _Path, input_spec: Sequence[Any] | None = None, opset_version: int | None = None,
    **configs: Any,
) -> None:  # fmt: skip
    """Writes `path.onnx`: what a layer or a function computes in evaluation mode.

    `input_spec` and `configs` are those of `jit.save`. `opset_version` is from 9 to 21, and is refused if it
    cannot hold the model. Without it the opset is 17, or 18 for a model that needs that.
    """
    from oarlock.paddle._opset import writing

    if not os.path.basename(prefix := os.fspath(path)):
        raise ValueError(f"{prefix!r} names a folder; a model needs a prefix, such as 'folder/model'")
    model = traced_model("onnx.export", layer, input_spec, **configs)
    writing.write_onnx(f"{prefix}.onnx", *model, opset=opset_version)


def convert(
    source: _Path, path: _Path, opset: int | None = None, shapes: Mapping[str, Sequence[int]] | None = None
) -> int:
    """Writes a saved model, which is given by its folder, its prefix or a file. Gives the opset.

    `shapes` replace those that inputs of these names declare.
    """
    from oarlock.paddle._opset import writing
    from oarlock.paddle._opset.loaded import LoadedModel

    loaded, shapes = LoadedModel(*model_files.paths_named(source)), shapes or {}
    ranks = {x.name: len(x.shape) for x in loaded.inputs}
    for name, shape in shapes.items():
        if ranks.get(name) != len(shape):
            takes = ", ".join(f"{x.name!r} of {x.type_text}" for x in loaded.inputs)
            raise ValueError(f"the model has no input {name!r} of {len(shape)} axes: it takes {takes}")
    specs = [InputSpec(shapes.get(x.name, x.shape), x.dtype, x.name) for x in loaded.inputs]
    with state.grad_mode(False):
        model = traced_model("onnx", TranslatedLayer(loaded), specs)
    return writing.write_onnx(path, *model, outputs=[x.name for x in loaded.outputs], opset=opset)
