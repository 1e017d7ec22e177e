"""A graph as a JAX program."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax

from oarlock.devices.protocol import dtypes_of
from oarlock.devices.xla import attention
from oarlock.devices.xla.client import tracing
from oarlock.devices.xla.modes import Modes
from oarlock.devices.xla.rules import RULES, TABLE
from oarlock.graph import DType, Graph, Node, Value, dtypes
from oarlock.ops.scanning import Iteration, scan
from oarlock.passes.decomposition import can_loop, decompose, decomposed_iteration
from oarlock.passes.simplify import simplify


class Program(NamedTuple):
    graph: Graph
    scalars: int  # how many of the last inputs arrive as Python numbers
    donated: Sequence[int]

    @property
    def tensors(self) -> int:
        return len(self.graph.inputs) - self.scalars

    def packs(self) -> dict[DType, list[int]]:
        """The numbers of each dtype travel as one vector, since every transfer to a card has a fixed cost."""
        packs: dict[DType, list[int]] = {}
        for position in range(self.tensors, len(self.graph.inputs)):
            packs.setdefault(self.graph.inputs[position].dtype, []).append(position)
        return packs


def has_rule(node: Node) -> bool:
    return all(dtype.name in TABLE.get(node.op.name, ()) for dtype in dtypes_of(node))


def claims(node: Node) -> bool:
    if node.op is scan:
        return can_loop(node, has_rule)
    return attention.claims(node) if node.op in attention.OPERATORS else has_rule(node)


def _scanned(iteration: Iteration, operands: list[jax.Array], modes: Modes) -> list[jax.Array]:
    end = iteration.carried + iteration.sliced

    def step(states: list[jax.Array], rows: list[jax.Array]) -> tuple[list[jax.Array], list[jax.Array]]:
        results = _evaluate(iteration.graph, [*states, *rows, *operands[end:]], modes)
        return results[: iteration.carried], results

    return jax.lax.scan(
        step, operands[: iteration.carried], operands[iteration.carried : end], reverse=iteration.reverse
    )[1]


def _results(node: Node, given: list[Any], modes: Modes) -> Sequence[jax.Array]:
    def opened(graph: Graph, inputs: Sequence[jax.Array]) -> list[jax.Array]:
        return _evaluate(simplify(decompose(graph, has_rule)), inputs, modes)

    if node.op in attention.OPERATORS:
        return attention.lower(node, given, opened, modes.fused_attention)
    operands = [x for x in given if x is not None]
    if node.op is scan:
        return _scanned(decomposed_iteration(node, has_rule), operands, modes)
    rule = RULES[node.op]
    if not rule.takes_halves:
        operands = [x.astype(dtypes.accumulator(v.dtype).numpy) for x, v in zip(operands, node.operands)]
    return [rule.function(*[modes] * rule.takes_modes, *operands, **node.attrs)]


def _evaluate(graph: Graph, inputs: Sequence[jax.Array], modes: Modes) -> list[jax.Array]:
    known: dict[Value | None, Any] = {None: None, **dict(zip(graph.inputs, inputs))}
    for node in graph.nodes:
        for value, y in zip(node.outputs, _results(node, [known[x] for x in node.inputs], modes)):
            known[value] = (
                y if y.dtype == value.dtype.numpy and not y.weak_type else y.astype(value.dtype.numpy)
            )
    return [known[value] for value in graph.outputs]


def lower(program: Program, card: jax.Device, modes: Modes) -> jax.stages.Lowered:
    """Its arguments are the tensors, and then a vector for each of the `packs`."""
    graph, count, packs = program.graph, program.tensors, program.packs()

    def function(*arguments: jax.Array) -> list[jax.Array]:
        numbers = {
            position: jax.lax.index_in_dim(vector, n, keepdims=False)
            for vector, positions in zip(arguments[count:], packs.values())
            for n, position in enumerate(positions)
        }
        return _evaluate(graph, [*arguments[:count], *map(numbers.__getitem__, sorted(numbers))], modes)

    here = jax.sharding.make_single_device_sharding(card)  # type: ignore[no-untyped-call]
    types = [(x.shape, x.dtype) for x in graph.inputs[:count]]
    types += [((len(positions),), dtype) for dtype, positions in packs.items()]
    with tracing():
        specs = [jax.ShapeDtypeStruct(shape, dtype.numpy, sharding=here) for shape, dtype in types]  # type: ignore[no-untyped-call]
        return jax.jit(function, donate_argnums=tuple(program.donated), out_shardings=here).lower(*specs)
