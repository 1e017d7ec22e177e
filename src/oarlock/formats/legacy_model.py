"""Reads a `.pdmodel`: the graph format of Paddle 1 and 2.

Its branches and loops overwrite the variables around them. Here they become the `if` and `while` of the newer
format, whose results are those variables.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable
from typing import Any

from google.protobuf.message import DecodeError, Message

from oarlock.formats import limits, messages
from oarlock.formats.files import FormatError
from oarlock.formats.model import Block, Declared, Model, Operation, Slots, names_in

_DENSE_TENSOR, _TENSOR_ARRAY = 7, 13
_KINDS = {
    8: "selected rows", _TENSOR_ARRAY: "a list of tensors", 25: "text", 26: "text", 27: "a vocabulary",
    30: "a sparse tensor", 31: "a sparse tensor",
}  # fmt: skip
_BRANCHES = ("conditional_block", "conditional_block_infer")


def _value(message: Any) -> Any:
    """The one field of an attribute or a scalar that is set. An empty list sets none."""
    found = [value for field, value in message.ListFields() if field.name != "name"]
    if not found or isinstance(found[0], int | float | str | bytes):
        return found[0] if found else []
    if isinstance(found[0], Message):
        return _value(found[0])
    return [_value(item) if isinstance(item, Message) else item for item in found[0]]


def _name(text: str | bytes) -> str:
    """The library gives bytes for a string that is not UTF-8."""
    if isinstance(text, bytes):
        raise FormatError(f"the name {text!r:.200} is damaged")
    return text


def _operation(message: Any) -> Operation:
    inputs, outputs = (
        {slot.name: list(slot.values) for slot in side} for side in (message.inputs, message.outputs)
    )
    attrs = {attr.name: _value(attr) for attr in message.attributes}
    return Operation(_name(message.kind), inputs, attrs, outputs)


def _numbered(names: Iterable[str]) -> Slots:
    return {n: [name] for n, name in enumerate(names)}


class _Blocks:
    def __init__(self, blocks: Any) -> None:
        self._unread = dict(enumerate(blocks))

    def operations(self, number: int, known: ChainMap[str, None]) -> list[Operation]:
        """`known` has the names that have values so far, and gains those that the block writes."""
        limits.require_depth(len(known.maps) - 1)
        if (block := self._unread.pop(number, None)) is None:
            raise FormatError(f"its block {number} is missing, or is used twice")
        lists = [_name(x.name) for x in block.variables if x.type.kind == _TENSOR_ARRAY]
        lists = [name for name in lists if name not in known]
        found = [Operation("create_array", {}, {}, {"Out": [name]}) for name in lists]
        known.update(dict.fromkeys(lists))
        for operation in map(_operation, block.operations):
            steps = [operation]
            if "sub_block" in operation.attrs:
                steps = self._nested(operation, known)
            elif operation.kind == "write_to_array":
                operation.inputs["Array"] = operation.outputs["Out"]
            elif operation.kind in ("select_input", "assign"):  # these may pass on the lack of a value
                steps = [*_unset(operation.inputs["X"], known), operation]
            known.update(dict.fromkeys(name for step in steps for name in names_in(step.outputs)))
            found += steps
        return found

    def _nested(self, operation: Operation, known: ChainMap[str, None]) -> list[Operation]:
        number = operation.attrs["sub_block"]
        own = {x.name for x in self._unread[number].variables} if number in self._unread else set()
        own.difference_update(names_in(operation.outputs))
        body = self.operations(number, inner := known.new_child())
        written = [name for name in inner.maps[0] if name not in own]
        steps, results = _unset(written, known), _numbered(written)
        if operation.kind == "while":
            state = [*operation.inputs["Condition"], *written]
            return [*steps, Operation("while", _numbered(state), {}, results, [Block(written, body, state)])]
        if operation.kind not in _BRANCHES:
            return [Operation(operation.kind, operation.inputs, {}, operation.outputs, [Block([], body)])]
        (condition,), blocks = operation.inputs["Cond"], [Block([], body, written), Block([], [], written)]
        if not operation.attrs.get("is_scalar_condition"):  # it runs unless the condition has no elements
            steps.append(Operation("is_empty", {"X": [condition]}, {}, {"Out": [f"{condition} is empty"]}))
            condition, blocks = f"{condition} is empty", blocks[::-1]
        return [*steps, Operation("if", {0: [condition]}, {}, results, blocks)]


def _unset(names: Iterable[str], known: ChainMap[str, None]) -> list[Operation]:
    """A variable has no value until something writes it, and a branch may never do so."""
    return [Operation("unset", {}, {}, {"Out": [name]}) for name in names if name not in known]


def read(data: bytes) -> Model:
    try:
        blocks = messages.Program.FromString(data).blocks
    except DecodeError:
        blocks = []
    if not blocks or not blocks[0].operations:
        raise FormatError("it is cut short, damaged or not a Paddle model")
    variables = {x.name: x for block in reversed(blocks) for x in block.variables}
    lacking = []

    def declared(names: Iterable[str]) -> list[Declared]:
        found = []
        for name in names:
            kind = variables[name].type.kind if name in variables else None
            if kind in _KINDS:
                lacking.append(f"{_KINDS[kind]} in {name!r:.200}")
            elif kind != _DENSE_TENSOR:
                raise FormatError(f"it does not declare its input or output {name!r}")
            elif (tensor := variables[name].type.dense.tensor).dtype not in messages.DTYPE_CODES.values():
                lacking.append(f"elements of type number {tensor.dtype} in {name!r:.200}")
            else:
                type = messages.dtype_of(tensor.dtype), limits.sizes(tensor.shape, -1)
                found.append(Declared(_name(name), *type, not variables[name].stop_gradient))
        return found

    stored = [
        name
        for name, x in variables.items()
        if x.persistable and x.type.kind in (_DENSE_TENSOR, *_KINDS) and x.type.kind != _TENSOR_ARRAY
    ]
    operations = _Blocks(blocks).operations(0, ChainMap(dict.fromkeys(stored)))

    def ends(kind: str) -> list[str]:
        marks = sorted((x for x in operations if x.kind == kind), key=lambda x: x.attrs.get("col", 0))
        return [name for x in marks for name in (x.outputs["Out"] if kind == "feed" else x.inputs["X"])]

    inputs, parameters, outputs = map(declared, (ends("feed"), stored, ends("fetch")))
    body = [operation for operation in operations if operation.kind not in ("feed", "fetch")]
    block = Block([x.name for x in (*inputs, *parameters)], body, ends("fetch"))
    single = frozenset(name for name, x in variables.items() if list(x.type.dense.tensor.shape) == [1])
    return Model(inputs, parameters, outputs, block, True, single, tuple(lacking))
