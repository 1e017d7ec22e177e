"""Rewrites a model's files so that its products, and their weights, are in half precision."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from oarlock.formats import model_files
from oarlock.formats.files import replacing
from oarlock.graph import DType, Graph, Node, TensorType, Value, repeat, rewrite
from oarlock.graph.dtypes import bfloat16, float16, float32
from oarlock.ops.elementwise import cast, to
from oarlock.ops.legacy import all_names
from oarlock.paddle._core.call import converted
from oarlock.paddle._opset import writing
from oarlock.paddle._opset.loaded import LoadedModel
from oarlock.paddle._parameter import Parameter
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.amp.amp_lists import BLACK, WHITE
from oarlock.paddle.inference._config import PlaceType
from oarlock.paddle.inference._switches import PrecisionType
from oarlock.paddle.jit._saving import traced_model
from oarlock.paddle.jit.translated_layer import TranslatedLayer
from oarlock.runtime.tensor import state

_Path = str | os.PathLike[str]
_CALLER = "convert_to_mixed_precision"
_HALVES = {PrecisionType.Half: float16, PrecisionType.Bfloat16: bfloat16}


def _retyped(originals: Sequence[Any], values: Sequence[Any]) -> list[Any]:
    pairs = zip(originals, values)
    return [x if x is None or x.dtype is original.dtype else to(x, original.dtype) for original, x in pairs]


@dataclass(frozen=True)
class _Mixing:
    """The rule for each node. One that is on neither list goes on in half precision if all its floats are."""

    half: DType
    white: frozenset[str]
    black: frozenset[str]

    def __call__(self, node: Node, operands: list[Any]) -> Sequence[Value]:
        if self._suits(node, operands):
            halved = [to(x, self.half) if x is not None and x.dtype is float32 else x for x in operands]
            with contextlib.suppress(TypeError, ValueError):  # it insists on float32 somewhere
                results = node.op.results(*halved, **node.attrs)
                if all(new.dtype in (old.dtype, self.half) for old, new in zip(node.outputs, results)):
                    return results
        attrs = {name: self.whole(x) if isinstance(x, Graph) else x for name, x in node.attrs.items()}
        return repeat(replace(node, attrs=attrs), _retyped(node.inputs, operands))

    def _suits(self, node: Node, operands: list[Any]) -> bool:
        names = all_names(node.op)
        if node.regions or not node.outputs or names & self.black:
            return False
        if any(type(x.type) is not TensorType for x in (*node.operands, *node.outputs)):
            return False
        floats = [new for old, new in zip(node.inputs, operands) if old is not None and old.dtype is float32]
        if not floats or all(x.dtype is not float32 for x in node.outputs):
            return False
        follows = not names & BLACK["O1"] and all(x.dtype is self.half for x in floats)
        return follows or bool(names & (WHITE | self.white))

    def whole(self, graph: Graph) -> Graph:
        return rewrite(graph, self, lambda outputs: _retyped(graph.outputs, outputs))


def _only_used_halved(graph: Graph, half: DType) -> set[Value]:
    casts = [node for node in graph.nodes if node.op is cast and node.outputs[0].dtype is half]
    halving = set(map(id, casts))
    others = {x for node in graph.nodes if id(node) not in halving for x in node.operands}
    return {node.operands[0] for node in casts} - others - set(graph.outputs)


def _with_inputs(graph: Graph, new: dict[Value, Value]) -> Graph:
    """The graph on other inputs, which are cast back wherever their new dtype is not the one that is used."""

    def rule(node: Node, operands: list[Any]) -> Sequence[Value]:
        if node.op is cast and operands[0] in new:
            return [to(new[operands[0]], node.outputs[0].dtype)]
        return repeat(node, _retyped(node.inputs, [new.get(x, x) for x in operands]))

    both = replace(graph, inputs=[*graph.inputs, *new.values()])
    result = rewrite(both, rule, lambda outputs: [new.get(x, x) for x in outputs])
    return replace(result, inputs=[new.get(x, x) for x in graph.inputs])


def _halved_tensor(x: Tensor, half: DType) -> Tensor:
    return Parameter(converted(x, half), not x.stop_gradient, name=x._name)


def convert_to_mixed_precision(
    model_file: _Path, params_file: _Path, mixed_model_file: _Path, mixed_params_file: _Path,
    mixed_precision: PrecisionType, backend: PlaceType, keep_io_types: bool = True,
    black_list: Iterable[str] = (), *, white_list: Iterable[str] = (),
) -> None:  # fmt: skip
    """Writes the model with its products and convolutions in `PrecisionType.Half` or `Bfloat16`.

    What needs range or digits stays in float32, as in `auto_cast`. So do the operators of `black_list`, and
    `white_list` names more to lower. Weights that only lowered operators read are stored in half precision.
    Without `keep_io_types`, so are float32 inputs and outputs. The files serve every `backend`.
    """
    if mixed_precision not in _HALVES:
        raise ValueError(f"{_CALLER}: mixed_precision must be Half or Bfloat16, not {mixed_precision}")
    if not isinstance(backend, PlaceType):
        raise TypeError(f"{_CALLER}: backend must be a PlaceType, not {type(backend).__name__}")
    half = _HALVES[mixed_precision]
    if os.fspath(mixed_model_file).endswith(".pdmodel"):
        warnings.warn(
            f"{_CALLER}: the model is written as JSON, which Paddle reads only as .json", stacklevel=2
        )
    with state.isolated(), tempfile.TemporaryDirectory() as folder:
        model = LoadedModel(model_file, params_file or model_files.parameters_beside(model_file))
        graph, inputs, stored, keys = traced_model(_CALLER, TranslatedLayer(model), None)
        graph = _Mixing(half, frozenset(white_list), frozenset(black_list)).whole(graph)
        lowered = _only_used_halved(graph, half) & stored.keys()
        if not keep_io_types:
            lowered |= set(inputs.values())
            graph = rewrite(graph, repeat, lambda xs: [to(x, half) if x.dtype is float32 else x for x in xs])
        new = {
            x: Value(TensorType(half, x.shape)) for x in graph.inputs if x in lowered and x.dtype is float32
        }
        writing.write(
            prefix := os.path.join(folder, "model"),
            _with_inputs(graph, new),
            {name: new.get(x, x) for name, x in inputs.items()},
            {new.get(x, x): _halved_tensor(y, half) if x in new else y for x, y in stored.items()},
            keys,
            [x.name for x in model.outputs],
        )
        with replacing(mixed_model_file) as graph_file, replacing(mixed_params_file) as parameter_file:
            for path, file in zip(model_files.paths_of(prefix), (graph_file, parameter_file)):
                with open(path, "rb") as written:
                    shutil.copyfileobj(written, file)
