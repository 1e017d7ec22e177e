"""A graph of fixed sizes as JSON, for caches, and as a picture in Graphviz's language."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from oarlock.formats import limits
from oarlock.formats.files import FormatError, about, require_version
from oarlock.graph import OPS, DType, Graph, Op, TensorType, Value, build, dtypes
from oarlock.ops.autodiff import operator_named
from oarlock.ops.windows import Window

_VERSION = 1
_FREE_TEXT = ("message", "problem")  # any other text must be a word, which is harmless in generated code
_ERRORS = {kind.__name__: kind for kind in (FloatingPointError, IndexError, ValueError, ZeroDivisionError)}


def _plain(attr: Any) -> Any:
    if isinstance(attr, Graph):
        numbers: dict[Value | None, Any] = {None: None} | {x: n for n, x in enumerate(attr.inputs)}
        calls = []
        for node in attr.nodes:
            attrs = {name: _plain(x) for name, x in node.attrs.items()}
            calls.append([node.op.name, [numbers[x] for x in node.inputs], attrs])
            numbers.update((x, len(numbers) - 1) for x in node.outputs)
        inputs = [[x.dtype.name, x.shape] for x in attr.inputs]
        return {"graph": [inputs, calls, [numbers[x] for x in attr.outputs]]}
    if isinstance(attr, DType | type):
        return {"dtype": attr.name} if isinstance(attr, DType) else {"error": attr.__name__}
    if isinstance(attr, Op) and OPS.get(attr.name) is attr:
        return {"operator": attr.name}
    if isinstance(attr, tuple):
        return {"window": list(attr)} if isinstance(attr, Window) else list(map(_plain, attr))
    return attr


def _operator(name: str) -> Op:
    if (op := operator_named(name)) is None:
        raise FormatError(f"Oarlock does not have the operator {name!r:.200}")
    return op


def _graph(content: Any, depth: int) -> Graph:
    inputs, calls, outputs = content

    def body(*arguments: Value) -> list[Value]:
        values = list(arguments)
        for name, operands, plain in calls:
            given = [None if n is None else values[n] for n in operands]
            attrs = {key: str(x) if key in _FREE_TEXT else _revived(x, depth + 1) for key, x in plain.items()}
            values += (results := _operator(name).results(*given, **attrs))
            for result in results:
                limits.sizes(result.shape)
        return [values[n] for n in outputs]

    return build(body, [TensorType(dtypes.BY_NAME[name], limits.sizes(shape)) for name, shape in inputs])


def _revived(plain: Any, depth: int) -> Any:
    limits.require_depth(depth)
    if isinstance(plain, str) and not re.fullmatch(r"\w*", plain):
        raise FormatError(f"the attribute {plain!r:.200} is not a word")
    if not isinstance(plain, dict):
        return tuple(_revived(item, depth + 1) for item in plain) if isinstance(plain, list) else plain
    ((kind, content),) = plain.items()
    if kind in ("graph", "window"):
        return _graph(content, depth) if kind == "graph" else Window(*_revived(content, depth))
    named: dict[str, Mapping[str, Any]] = {"dtype": dtypes.BY_NAME, "error": _ERRORS, "operator": OPS}
    return named[kind][content]


def to_json(graph: Graph) -> str:
    """Raises `TypeError` if an attribute is not plain data."""
    return json.dumps({"version": _VERSION} | _plain(graph))


def from_json(text: str | bytes) -> Graph:
    """Every call is checked again by its operator's rule."""
    with about("the graph"):
        document = json.loads(text)
        require_version(document["version"], _VERSION)
        try:
            return _graph(document["graph"], 0)
        except MemoryError as error:  # no elements are made here, so a type was too large
            raise FormatError(str(error)) from None


def to_dot(graph: Graph, shown: slice, numbered: bool) -> str:
    """Draws the `shown` nodes. With `numbered`, each label has the node's position too."""
    names = {x: f"input{n}" for n, x in enumerate(graph.inputs)}
    lines = []
    for number, node in list(enumerate(graph.nodes))[shown]:
        label = f"{node.op.name}.{number}" if numbered else node.op.name
        lines.append(f'op{number} [shape=box, label="{label}"];')
        lines += [f'{names[x]} -> op{number} [label="{x.type}"];' for x in node.operands if x in names]
        names.update(dict.fromkeys(node.outputs, f"op{number}"))
    return "".join(["digraph {\n", *(f"  {line}\n" for line in lines), "}\n"])
