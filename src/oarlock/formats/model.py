"""An inference model as its files describe it, in either format."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from oarlock.formats import limits
from oarlock.formats.files import FormatError
from oarlock.graph import DType, ListType, TensorType

# The names of the values in each slot. The `.json` format numbers its slots, and the legacy one names them.
Slots = dict[Any, list[str]]


class Declared(NamedTuple):
    name: str
    dtype: DType
    shape: tuple[int, ...]  # -1 for a size that may vary
    trainable: bool = False
    is_list: bool = False  # of such tensors

    @classmethod
    def of(cls, name: str, type: TensorType, trainable: bool = False) -> Declared:
        shape = tuple(n if isinstance(n, int) else -1 for n in type.shape)
        return cls(name, type.dtype, shape, trainable, isinstance(type, ListType))

    @property
    def type_text(self) -> str:
        return f"{self.dtype.name}{list(self.shape)}"


@dataclass
class Operation:
    kind: str
    inputs: Slots
    attrs: dict[str, Any]
    outputs: Slots
    blocks: list[Block] = field(default_factory=list)
    note: str = ""  # what its failure means to the program that it came from
    # Set by `lifetimes.mark`: the results that are read later, and the values that are not needed after it.
    wanted: set[str] | None = None
    spent: set[str] = field(default_factory=set)


@dataclass
class Block:
    """A nested block may also use the values of those around it."""

    arguments: list[str] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)
    results: list[str] = field(default_factory=list)

    def walk(self) -> Iterator[Operation]:
        waiting = self.operations[::-1]
        while waiting:
            yield (operation := waiting.pop())
            waiting += [inner for block in operation.blocks for inner in block.operations][::-1]


@dataclass
class Model:
    """The main block's arguments are the values of the inputs, and then those of the parameters."""

    inputs: list[Declared]
    parameters: list[Declared]
    outputs: list[Declared]  # how programs know the block's results
    block: Block
    legacy: bool = False
    single: frozenset[str] = frozenset()  # values of shape [1], which old versions had in place of 0-d ones
    lacking: tuple[str, ...] = ()  # its inputs, outputs and parameters of kinds that Oarlock does not have


def names_in(slots: Slots) -> list[str]:
    return [name for names in slots.values() for name in names]


def check_uses(block: Block, outer: tuple[set[str], ...] = ()) -> None:
    """`outer` holds the values of each block around it."""
    limits.require_depth(len(outer))
    scopes = (known := set(block.arguments), *outer)

    def require(names: list[str], user: str) -> None:
        if missing := [name for name in names if not any(name in scope for scope in scopes)]:
            raise FormatError(f"{user} uses the value {missing[0]!r}, which nothing before it makes")

    for operation in block.operations:
        require(names_in(operation.inputs), operation.kind)
        for inner in operation.blocks:
            check_uses(inner, scopes)
        known.update(names_in(operation.outputs))
    require(block.results, "a result")
