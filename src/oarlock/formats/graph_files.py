"""A graph of fixed sizes as JSON, for caches, and as a picture in Graphviz's language."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from oarlock.formats.files import FormatError
from oarlock.graph import OPS, DType, Graph, Op, TensorType, Value, build, dtypes
from oarlock.ops.autodiff import gradient_operator
from oarlock.ops.windows import Window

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
    return OPS[name] if name in OPS else gradient_operator(_operator(name[: name.rindex("_grad")]))


def _graph(inputs: Any, calls: Any, outputs: Any) -> Graph:
    def body(*arguments: Value) -> list[Value]:
        values = list(arguments)
        for name, operands, attrs in calls:
            given = [None if n is None else values[n] for n in operands]
            values += _operator(name).results(*given, **{key: _revived(x) for key, x in attrs.items()})
        return [values[n] for n in outputs]

    return build(body, [TensorType(dtypes.BY_NAME[name], tuple(shape)) for name, shape in inputs])


def _revived(plain: Any) -> Any:
    if not isinstance(plain, dict):
        return tuple(map(_revived, plain)) if isinstance(plain, list) else plain
    ((kind, content),) = plain.items()
    if kind in ("graph", "window"):
        return _graph(*content) if kind == "graph" else Window(*content)
    named: dict[str, Mapping[str, Any]] = {"dtype": dtypes.BY_NAME, "error": _ERRORS, "operator": OPS}
    return named[kind][content]


def to_json(graph: Graph) -> str:
    """Raises `TypeError` if an attribute is not plain data."""
    return json.dumps(_plain(graph))


def from_json(text: str | bytes) -> Graph:
    """Every call is checked again by its operator's rule."""
    try:
        return _graph(*json.loads(text)["graph"])
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise FormatError(f"this is not a graph: {error}") from None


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
