"""Chooses the opset, and writes the model's file."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from typing import BinaryIO

from onnx import ModelProto, TensorProto, helper

from oarlock.export.descent import Stored
from oarlock.export.onnx.arithmetic_rules import random_half_key
from oarlock.export.onnx.lowering import Compute, lowered
from oarlock.export.onnx.nodes import REFUSED, Known, Target, aiming_at, target
from oarlock.export.onnx.protos import Namer, bytes_of, initializers
from oarlock.formats.files import is_stream, replacing
from oarlock.graph import Dim, Graph, SizeScope, Value, build, called

OPSETS = range(9, 22)
_USUAL = 17
_MILESTONES = (11, 13, 14, 16, 17, 18)  # those that brought something without which a graph may be refused
_LARGEST_FILE = 2**31 - 1  # what protobuf can read
_LARGEST_INSIDE = 1024  # bytes of a constant that stays in the graph's file, where runtimes look for shapes
_ALIGNMENT = 1 << 12  # so that a runtime can map the weights into memory
_ROOM_FOR_TAGS = 16  # bytes around a constant's elements


def _refused(graph: Graph) -> set[str]:
    own = {node.attrs["_call"] for node in graph.nodes if node.attrs["_kind"] == REFUSED}
    own |= {"a complex input" for x in graph.inputs if x.dtype.kind == "complex"}
    return own.union(*(_refused(inner) for node in graph.nodes for inner in node.regions))


def _scope_of(graph: Graph) -> SizeScope:
    values = [*graph.inputs, *(value for node in graph.nodes for value in node.outputs)]
    found = [size for value in values for size in value.shape]
    found += [size for node in graph.nodes for size in node.attrs.get("defines", ())]
    return next((size.scope for size in found if isinstance(size, Dim)), SizeScope())


def _first_that_holds(attempt: Callable[[int], Graph], asked: int | None) -> tuple[int, Graph]:
    first = asked or _USUAL
    if not (lacking := _refused(result := attempt(first))):
        return first, result
    if never := lacking if first >= _MILESTONES[-1] else _refused(result := attempt(_MILESTONES[-1])):
        raise NotImplementedError(f"ONNX cannot express these operators: {', '.join(sorted(never))}")
    if asked is None:
        return _MILESTONES[-1], result
    enough = next(n for n in _MILESTONES if n > asked and not _refused(attempt(n)))
    raise NotImplementedError(
        f"ONNX opset {asked} cannot express these operators: {', '.join(sorted(lacking))}."
        f" Ask for opset {enough} or later, or for none"
    )


def _put_beside(tensor: TensorProto, value: Known, weights: BinaryIO, location: str) -> None:
    weights.write(bytes(-weights.tell() % _ALIGNMENT))
    tensor.data_location = TensorProto.EXTERNAL
    for key, entry in {"location": location, "offset": weights.tell(), "length": value.array.nbytes}.items():
        tensor.external_data.add(key=key, value=str(entry))
    weights.write(bytes_of(value))


def _save(model: ModelProto, constants: Mapping[str, Known], path: str) -> None:
    """Weights that do not fit go into a second file. Neither replaces an old one until both are whole."""
    elements = sum(x.array.nbytes + _ROOM_FOR_TAGS for x in constants.values())
    fits = model.ByteSize() + elements <= _LARGEST_FILE
    if not fits and is_stream(path):
        raise ValueError(f"the weights are too large for one file, so they cannot go to {path!r}")
    with replacing(path) as file, contextlib.nullcontext() if fits else replacing(f"{path}.data") as weights:
        for tensor in initializers(model.graph):
            value = constants[tensor.name]
            if weights is None or value.array.nbytes <= _LARGEST_INSIDE:
                tensor.raw_data = bytes(bytes_of(value))
            else:
                _put_beside(tensor, value, weights, f"{os.path.basename(path)}.data")
        file.write(model.SerializeToString())
        file.flush()


def write(
    path: str | os.PathLike[str], graph: Graph, inputs: Mapping[str, Value], stored: Mapping[Value, Stored],
    keys: Sequence[Value], outputs: Sequence[str], opset: int | None, compute: Compute,
) -> int:  # fmt: skip
    """Gives the opset. Without one, it is the usual one, or a later one if the graph needs that."""
    if opset is not None and (opset.__class__ is not int or opset not in OPSETS):
        raise ValueError(f"Oarlock writes the ONNX opsets from {OPSETS[0]} to {OPSETS[-1]}, not {opset!r}")
    whole = Graph([*inputs.values(), *stored, *keys], graph.nodes, graph.outputs)
    weights, scope = [Known(x.array, x.name) for x in stored.values()], _scope_of(whole)

    def opened(*given: Value) -> list[Value]:
        halves = [random_half_key(n) for n in range(len(keys))]
        target().keys.update(halves)
        return called(whole, [*given, *weights, *halves])

    def attempt(number: int) -> Graph:
        with aiming_at(Target(number, scope, opset is not None)):
            return lowered(build(opened, [x.type for x in inputs.values()]), compute)

    chosen, result = _first_that_holds(attempt, opset)
    namer, imports = Namer(chosen, inputs), [helper.make_opsetid("", chosen)]
    model = helper.make_model(
        namer.main_graph(result, [*inputs], [*map(namer.new, outputs)]),
        opset_imports=imports,
        producer_name="oarlock",
        ir_version=helper.find_min_ir_version_for(imports),
    )
    _save(model, namer.constants, os.fspath(path))
    return chosen
