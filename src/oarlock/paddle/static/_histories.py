"""Gives history to calls that were recorded before their operands asked for gradients.

In Paddle a program's gradients come from its graph, so `stop_gradient` may be cleared at any time.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from oarlock.graph import Value, prune
from oarlock.paddle._tensor import Tensor
from oarlock.runtime.tensor import state, views
from oarlock.runtime.tensor.base import wrap
from oarlock.runtime.tensor.dispatch import apply
from oarlock.runtime.tensor.tracing import Trace, Traced


def _lacks_history(trace: Trace, targets: Sequence[Tensor], sources: Sequence[Tensor]) -> bool:
    used_before = (
        trace.peek(x) in node.inputs for x in sources for node in trace.graph.nodes[: x._tracked_from]
    )
    computed = (y._tracked_from and y._edge is None and trace.values[trace.peek(y)] for y in targets)
    return any(used_before) or any(computed)


def with_history(trace: Trace, targets: Sequence[Tensor], sources: Sequence[Tensor]) -> list[Tensor]:
    """The targets, recorded again from the sources on if the tape may not lead back to those."""
    if state.current_trace() is not trace or not _lacks_history(trace, targets, sources):
        return list(targets)
    own = {trace.peek(x): x for x in sources if x._tracked}
    known: dict[Value | None, Any] = dict(own.items())
    outputs = [*map(trace.peek, targets)]
    for node in prune(replace(trace.graph, outputs=outputs)).nodes:
        if node.outputs and not known.keys().isdisjoint(node.inputs) and not own.keys() >= {*node.outputs}:
            operands: list[Any] = [known[x] if x in known else x and wrap(Traced(x)) for x in node.inputs]
            for position in trace.cuts.get(node.outputs[0], ()):
                operands[position] = None if (x := operands[position]) is None else views.detach(x)
            results = zip(node.outputs, apply(node.op, operands, node.attrs))
            known.update((value, own.get(value, result)) for value, result in results)
    return [y if y._cut else known.get(value, y) for y, value in zip(targets, outputs)]
