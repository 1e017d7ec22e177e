"""Finds where each value of a model is last needed. A name may be given a new value any number of times."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeVar

from oarlock.formats.model import Block, Operation, names_in

T = TypeVar("T")


def mark(block: Block) -> set[str]:
    """Sets each operation's `wanted` and `spent`, and gives the names that the block takes from outside.

    Branches and loops lose the results that nothing needs, since those often change their types.
    """
    live = set(block.results)
    for operation in reversed(block.operations):
        if operation.kind in ("if", "while"):
            _drop_unwanted(operation, live)
        made, used = set(names_in(operation.outputs)), set(names_in(operation.inputs))
        used.update(*map(mark, operation.blocks))
        operation.wanted, operation.spent = made & live, (made | used) - live
        live -= made
        live |= used
    return live - set(block.arguments)


def _drop_unwanted(operation: Operation, live: set[str]) -> None:
    kept = [not live.isdisjoint(names) for names in operation.outputs.values()]
    lead = []
    if operation.kind == "while":  # its operands and its body's results begin with the condition
        (body,), lead = operation.blocks, [True]
        read = _read_before_written(body)
        kept = [wanted or name in read for wanted, name in zip(kept, body.arguments, strict=True)]
        body.arguments = _chosen(body.arguments, kept)
        operation.inputs = dict(_chosen(operation.inputs.items(), lead + kept))
    operation.outputs = dict(_chosen(operation.outputs.items(), kept))
    for block in operation.blocks:
        block.results = _chosen(block.results, lead + kept)


def _chosen(items: Iterable[T], flags: list[bool]) -> list[T]:
    return [item for item, flag in zip(items, flags, strict=True) if flag]


def _read_before_written(block: Block) -> set[str]:
    read = set(block.results)
    for operation in reversed(block.operations):
        read.difference_update(names_in(operation.outputs))
        read.update(names_in(operation.inputs))
        for inner in operation.blocks:
            read |= _read_before_written(inner) - set(inner.arguments)
    return read
