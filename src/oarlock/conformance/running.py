"""Runs trials on a device. What the device claims is always compiled: NumPy never stands in for it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from oarlock.conformance.judging import assert_untouched
from oarlock.conformance.trials import Trial
from oarlock.devices import Buffer, Compiled, Device, Executable, InputInfo
from oarlock.graph import Array, Graph, SizeScope
from oarlock.runtime.execute import plans, tiers
from oarlock.runtime.execute.compilation import compile_graph


@contextlib.contextmanager
def forced_compilation() -> Iterator[None]:
    """Plans that are made inside the block compile at first sight, however small they are."""
    former, tiers.mode = tiers.mode, "always"
    try:
        yield
    finally:
        tiers.mode = former


def is_claimed(graph: Graph, device: Device) -> bool:
    return all(device.can_run(node) for node in graph.nodes)


def plan_for(graph: Graph, operands: Sequence[Buffer], device: Device) -> Executable:
    with forced_compilation():
        return plans.Plan(graph, [InputInfo(buffer.layout) for buffer in operands], device).run


def _scalars_last(trial: Trial, graph: Graph) -> tuple[Graph, list[InputInfo]]:
    pairs = sorted(zip(graph.inputs, trial.operands), key=lambda pair: pair[1].scalar)
    return replace(graph, inputs=[x for x, _ in pairs]), [InputInfo(scalar=x.scalar) for _, x in pairs]


def compiled(trial: Trial, graph: Graph, device: Device, scope: SizeScope) -> Compiled:
    """Compiles the trial's graph, or one that differs from it in sizes alone, as the runtime would."""
    graph, sources = _scalars_last(trial, graph)
    return compile_graph(graph, sources, device, scope, lambda: "a trial")


def execute(executable: Executable, trial: Trial, device: Device) -> list[Array]:
    """The results, once the inputs are known to be untouched and each buffer to be of its declared type."""
    arrays = [x for x, operand in zip(trial.arrays, trial.operands) if not operand.scalar]
    numbers = [x.item() for x, operand in zip(trial.arrays, trial.operands) if operand.scalar]
    buffers = [device.write(x) for x in arrays]
    results = executable(buffers, numbers)
    for position, (buffer, array) in enumerate(zip(buffers, arrays)):
        assert_untouched(f"input {position}", device.read(buffer), array)
    for label, result, y in zip(trial.labels, results, trial.graph.outputs, strict=True):
        if result.type is not y.type:
            raise AssertionError(f"{label} is {result.type}, but the type rule says {y.type}")
    return [device.read(result).copy() for result in results]


def run(trial: Trial, device: Device) -> list[Array]:
    """The trial's results on that device. The runtime drives or falls back for what is not claimed."""
    if not is_claimed(trial.graph, device):
        with forced_compilation():
            return execute(plans.Plan(*_scalars_last(trial, trial.graph), device).run, trial, device)
    executable = compiled(trial, trial.graph, device, SizeScope()).bind(())
    assert executable is not None, "a graph without symbols has no guards"
    return execute(executable, trial, device)
