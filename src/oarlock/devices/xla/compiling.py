"""Compiles a graph into one XLA executable."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax

from oarlock.devices.graph_device import Runner
from oarlock.devices.protocol import dtypes_of
from oarlock.devices.xla.client import in_jax
from oarlock.devices.xla.rules import RULES, TABLE
from oarlock.graph import DType, Graph, Node, Value, dtypes
from oarlock.ops.creation import number_array
from oarlock.ops.scanning import Iteration, scan
from oarlock.passes.decomposition import decomposed_iteration

# Otherwise XLA may skip a rounding to half precision that the program asked for.
_OPTIONS: Any = {"xla_allow_excess_precision": False}


def _scanned(iteration: Iteration, operands: list[jax.Array]) -> list[jax.Array]:
    end = iteration.carried + iteration.sliced

    def step(states: list[jax.Array], rows: list[jax.Array]) -> tuple[list[jax.Array], list[jax.Array]]:
        results = _evaluate(
            iteration.graph, dict(zip(iteration.graph.inputs, [*states, *rows, *operands[end:]]))
        )
        return results[: iteration.carried], results

    return jax.lax.scan(
        step, operands[: iteration.carried], operands[iteration.carried : end], reverse=iteration.reverse
    )[1]


def has_rule(node: Node) -> bool:
    return all(dtype.name in TABLE.get(node.op.name, ()) for dtype in dtypes_of(node))


def _evaluate(graph: Graph, known: dict[Value, jax.Array]) -> list[jax.Array]:
    for node in graph.nodes:
        operands = [known[value] for value in node.operands]
        if node.op is scan:
            known.update(zip(node.outputs, _scanned(decomposed_iteration(node, has_rule), operands)))
            continue
        rule = RULES[node.op]
        if not rule.takes_halves:
            operands = [x.astype(dtypes.accumulator(v.dtype).numpy) for x, v in zip(operands, node.operands)]
        (result,) = node.outputs
        known[result] = rule.function(*operands, **node.attrs).astype(result.dtype.numpy)
    return [known[value] for value in graph.outputs]


def compile_graph(graph: Graph, scalars: int, donated: Sequence[int], card: jax.Device) -> Runner:
    """The numbers of each dtype travel as one vector, since every transfer to a card has a fixed cost."""
    count = len(graph.inputs) - scalars
    packs: dict[DType, list[int]] = {}
    for position in range(count, len(graph.inputs)):
        packs.setdefault(graph.inputs[position].dtype, []).append(position)

    def function(*arguments: jax.Array) -> list[jax.Array]:
        known = dict(zip(graph.inputs, arguments[:count]))
        for vector, positions in zip(arguments[count:], packs.values()):
            known |= {graph.inputs[position]: vector[n] for n, position in enumerate(positions)}
        return _evaluate(graph, known)

    here = jax.sharding.make_single_device_sharding(card)  # type: ignore[no-untyped-call]
    types = [(x.shape, x.dtype) for x in graph.inputs[:count]]
    types += [((len(positions),), dtype) for dtype, positions in packs.items()]
    with (
        in_jax(),
        jax.disable_jit(False),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
    ):
        specs = [jax.ShapeDtypeStruct(shape, dtype.numpy, sharding=here) for shape, dtype in types]  # type: ignore[no-untyped-call]
        staged = jax.jit(function, donate_argnums=tuple(donated), out_shardings=here)
        executable = staged.lower(*specs).compile(_OPTIONS)

    def run(*inputs: jax.Array | complex) -> list[jax.Array]:
        vectors = [number_array([inputs[n] for n in positions], dtype) for dtype, positions in packs.items()]
        with in_jax():
            results: list[jax.Array] = executable(*inputs[:count], *vectors)
        return results

    return run
