"""Reads and writes a `.json` model: the graph format of Paddle 3.

An operation's kind is its name in Paddle's own dialect, and keeps the dialect's number in any other.
"""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Callable, Mapping
from typing import Any

from oarlock.formats import limits
from oarlock.formats.files import FormatError
from oarlock.formats.model import Block, Declared, Model, Operation
from oarlock.graph import DType, dtypes

_VERSION = 4
_ELEMENTS = {
    "bool": dtypes.bool_, "ui8": dtypes.uint8, "i8": dtypes.int8, "i16": dtypes.int16, "i32": dtypes.int32,
    "i64": dtypes.int64, "f16": dtypes.float16, "bf16": dtypes.bfloat16, "f32": dtypes.float32,
    "f64": dtypes.float64, "c64": dtypes.complex64, "c128": dtypes.complex128,
    "f8e4m3fn": dtypes.float8_e4m3fn, "f8e5m2": dtypes.float8_e5m2,
}  # fmt: skip
_NOTE = "op_callstack"  # Paddle shows this attribute when the operation fails
_PADDLE_TAGS = ("intarray", "dtype", "place")
_NOT_FINITE = {"INF": math.inf, "-INF": -math.inf, "NAN": math.nan}

# For each value, its type, or for a list of tensors theirs.
Types = Mapping[str, Declared | list[Declared]]
# The tag of an operator's attribute, such as "i32", or "i32*" for a list.
Tags = Callable[[str, str], str]


def _untagged(tagged: Any) -> Any:
    if "VD" in tagged:
        return _NOT_FINITE[tagged["VD"].upper()]
    if tagged["#"] == "1.a_scalar":
        return tagged["D"][1]
    return [_untagged(item) for item in tagged["D"]] if tagged["#"] == "0.a_array" else tagged.get("D")


def _declared(name: Any, result: Any, lacking: list[str], trainable: bool = False) -> Declared:
    """A type that Oarlock does not have is noted in `lacking`."""
    if not isinstance(name, str):
        raise FormatError(f"{name!r:.200} is not a name")
    kind = result["TT"]["#"]
    element, shape, *_ = result["TT"]["D"] if kind == "0.t_dtensor" else ({"#": kind}, ())
    if (dtype := _ELEMENTS.get(element["#"].removeprefix("0.t_"))) is None:
        lacking.append(f"the type {element['#'].partition('.t_')[2]:.40} in {name!r:.200}")
        dtype = dtypes.uint8
    return Declared(name, dtype, limits.sizes(shape, -1), trainable)


def _read_block(entries: Any, arguments: Any) -> Block:
    block = Block([str(argument["#"]) for argument in arguments])
    for entry in entries:
        inputs, outputs = (
            {n: [str(x["%"])] if x["%"] else [] for n, x in enumerate(entry.get(side, ()))} for side in "IO"
        )
        if entry["#"] == "2.yield":
            block.results = [name for names in inputs.values() for name in names]
            continue
        attrs = {attr["N"]: _untagged(attr["AT"]) for attr in entry.get("A", ())}
        inner = [part for region in entry.get("regions", ()) for part in region["blocks"]]
        blocks = [_read_block(part["ops"], part["args"]) for part in inner]
        note = " ".join(map(str, attrs.pop(_NOTE, ())))
        block.operations.append(
            Operation(entry["#"].removeprefix("1."), inputs, attrs, outputs, blocks, note)
        )
    return block


def read(data: bytes) -> Model:
    try:
        document = json.loads(data)
    except ValueError as error:
        raise FormatError(f"it is cut short, damaged or not JSON ({error})") from None
    if not isinstance(document.get("base_code"), dict) or document["base_code"].get("magic") != "pir":
        raise FormatError("it is JSON, but not a Paddle model")
    if (version := document["base_code"]["version"]) > _VERSION:
        raise FormatError(f"its format is version {version!r:.40}; this Oarlock reads up to {_VERSION}")
    inputs, parameters, outputs, rest = {}, {}, [], []
    lacking: list[str] = []
    for entry in document["program"]["regions"][0]["blocks"][0]["ops"]:
        if entry["#"] == "p":
            persistable, stop_gradient, *_ = entry.get("OA") or (1, 1)
            declared = _declared(entry["A"][3], entry["O"], lacking, not stop_gradient)
            if persistable:
                parameters[str(entry["O"]["%"])] = declared
            else:  # it has no stored value, as with an LSTM's dropout state
                rest.append({"#": "0.unset", "O": [entry["O"]]})
        elif entry["#"] in ("1.data", "1.feed", "1.fetch"):
            attrs = {attr["N"]: _untagged(attr["AT"]) for attr in entry["A"]}
            if entry["#"] == "1.fetch":
                outputs.append(
                    (attrs["col"], _declared(attrs["name"], entry["O"][0], lacking), str(entry["I"][0]["%"]))
                )
            else:
                inputs[str(entry["O"][0]["%"])] = _declared(attrs["name"], entry["O"][0], lacking)
        else:
            rest.append(entry)
    block = _read_block(rest, ())
    outputs.sort(key=lambda output: output[0])
    block.arguments, block.results = [*inputs, *parameters], [value for _, _, value in outputs]
    ends = [*inputs.values()], [*parameters.values()], [x for _, x, _ in outputs]
    return Model(*ends, block, lacking=tuple(lacking))


def _tagged(tag: str, value: Any) -> Any:
    if tag.endswith("*"):
        return {"#": "0.a_array", "D": [_tagged(tag[:-1], item) for item in value]}
    entry = {"#": f"{int(tag in _PADDLE_TAGS)}.a_{tag}"}
    if tag in ("f32", "f64"):
        if not math.isfinite(value):
            return entry | {"VD": "NaN" if math.isnan(value) else str(value).upper()}
        value = float(value)
    return entry | {"D": value.name if isinstance(value, DType) else value}


def _type(declared: Declared | list[Declared]) -> Any:
    if isinstance(declared, list):
        return {"#": "0.t_vec", "D": [_type(item) for item in declared]}
    element = next(tag for tag, dtype in _ELEMENTS.items() if dtype is declared.dtype)
    if declared.is_list:
        return {"#": "1.t_dense_tensor_array", "D": [{"#": f"0.t_{element}"}, declared.shape, "NCHW"]}
    return {"#": "0.t_dtensor", "D": [{"#": f"0.t_{element}"}, declared.shape, "NCHW", [], 0]}


class _Writer:
    def __init__(self, types: Types, tags: Tags) -> None:
        self._types, self._tags = types, tags
        self._numbers: dict[str, int] = {}
        self._serials, self._regions = itertools.count(1), itertools.count()

    def result(self, name: str, key: str = "%") -> Any:
        self._numbers[name] = next(self._serials) * (1 if key == "%" else -1)
        return {key: self._numbers[name], "TT": _type(self._types[name])}

    def operation(self, operation: Operation, *flags: str) -> Any:
        kind, count = operation.kind, len(operation.outputs)
        marks = {"stop_gradient": [True] * count} | {flag: [True] * count for flag in flags}
        entry: dict[str, Any] = {
            "#": kind if "." in kind else f"1.{kind}",
            "A": [{"AT": _tagged(self._tags(kind, n), x), "N": n} for n, x in operation.attrs.items()],
            "I": [{"%": self._numbers[names[0]] if names else 0} for names in operation.inputs.values()],
            "O": [self.result(name) for (name,) in operation.outputs.values()],
            "OA": [{"AT": _tagged("bool*", mark), "N": name} for name, mark in marks.items() if count],
        }
        if operation.note:
            entry["A"] = [*entry["A"], {"AT": _tagged("str*", [operation.note]), "N": _NOTE}]
        regions = [self._nested(block) for block in operation.blocks]
        return entry | {"regions": regions} if regions else entry

    def _nested(self, block: Block) -> Any:
        number, arguments = next(self._regions) + 1, [self.result(name, "#") for name in block.arguments]
        end = Operation("2.yield", {n: [name] for n, name in enumerate(block.results)}, {}, {})
        return _region(number, arguments, [self.operation(x) for x in (*block.operations, end)])


def _region(number: int, arguments: Any, entries: Any) -> Any:
    return {"#": f"region_{number}", "blocks": [{"#": f"block_{number}", "args": arguments, "ops": entries}]}


_END_TAGS = {"name": "str", "shape": "intarray", "dtype": "dtype", "place": "place", "col": "i32"}


def write(model: Model, types: Types, tags: Tags) -> bytes:
    fetched = {f"fetch {n}": types[value] for n, value in enumerate(model.block.results)}
    writer = _Writer(
        {**types, **fetched},
        lambda kind, name: _END_TAGS[name] if kind in ("data", "fetch") else tags(kind, name),
    )
    entries = []
    for parameter, value in zip(model.parameters, model.block.arguments[len(model.inputs) :]):
        flags = [1, int(not parameter.trainable), int(parameter.trainable)]
        head = {"#": "p", "A": [0, 1, 1, parameter.name], "DA": []}
        entries.append(head | {"O": writer.result(value), "OA": flags, "QA": []})
    for given, value in zip(model.inputs, model.block.arguments):
        attrs = {"name": given.name, "shape": given.shape, "dtype": given.dtype, "place": [0, 0, ""]}
        entries.append(writer.operation(Operation("data", {}, attrs, {0: [value]})))
    entries += map(writer.operation, model.block.operations)
    for column, (output, value, result) in enumerate(zip(model.outputs, model.block.results, fetched)):
        fetch = Operation("fetch", {0: [value]}, {"name": output.name, "col": column}, {0: [result]})
        entries.append(writer.operation(fetch, "persistable"))
    base = {"magic": "pir", "trainable": True, "version": _VERSION}
    document = {"base_code": base, "program": {"regions": [_region(0, [], entries)]}}
    return json.dumps(document, separators=(",", ":"), allow_nan=False).encode()
