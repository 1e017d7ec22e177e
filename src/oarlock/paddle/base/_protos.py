"""Descriptions of the legacy operators, from their table."""

from __future__ import annotations

import functools
from typing import NamedTuple

from oarlock.paddle._opset import (
    operators,  # noqa: F401
    schema,
)


class Slot(NamedTuple):
    """An input, an output or an attribute. A `duplicable` one holds a list of tensors."""

    name: str
    duplicable: bool = False


class OpProto(NamedTuple):
    """What an operator reads and gives. An attribute that may stand in for an operand is among the inputs."""

    type: str
    inputs: list[Slot]
    outputs: list[Slot]
    attrs: list[Slot]


def _slots(names: list[str]) -> list[Slot]:
    return [Slot(name.rstrip("*"), name.endswith("*")) for name in names if name.strip("_*").isidentifier()]


def get_all_op_protos() -> list[OpProto]:
    """A description of each legacy operator."""
    return [
        OpProto(
            kind,
            _slots([name for text in declared.operands for name in text.split("|")]),
            _slots([*declared.results]),
            [Slot(declared.renamed.get(name, name)) for name in declared.parameters],
        )
        for kind, declared in schema.LEGACY.items()
    ]


class OpProtoHolder:
    """Looks descriptions up by name."""

    def __init__(self) -> None:
        self.op_proto_map = {proto.type: proto for proto in get_all_op_protos()}

    @classmethod
    @functools.cache
    def instance(cls) -> OpProtoHolder:
        """The shared one."""
        return cls()

    def has_op_proto(self, type: str) -> bool:
        """Whether Oarlock has that operator."""
        return type in self.op_proto_map

    def get_op_proto(self, type: str) -> OpProto:
        """That operator's description."""
        if type not in self.op_proto_map:
            raise ValueError(f"Oarlock does not have the operator {type}")
        return self.op_proto_map[type]
