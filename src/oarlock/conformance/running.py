"""Runs trials on a device, in the tier that is asked for."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from oarlock.conformance.judging import assert_untouched
from oarlock.conformance.trials import Trial
from oarlock.devices import Buffer, Compiled, Device, Executable, InputInfo
from oarlock.graph import Array, Graph, SizeScope
from oarlock.runtime.execute import histories, plans, tiers
from oarlock.runtime.execute.compilation import compile_graph

Tier = Literal["compiled", "direct"]


def tiers_of(device: str) -> tuple[Tier, ...]:
    return ("compiled", "direct") if device.partition(":")[0] == "cpu" else ("compiled",)


@contextlib.contextmanager
def in_tier(tier: Tier) -> Iterator[None]:
    """Plans that are made inside the block compile at first sight, however small they are, or never."""
    former = tiers.mode, histories.of_models, histories.of_data
    tiers.mode = "always" if tier == "compiled" else "never"
    if tier == "direct":  # a graph that is remembered would keep the tier that it had
        histories.of_models, histories.of_data = histories.Memory(), histories.Memory()
    try:
        yield
    finally:
        tiers.mode, histories.of_models, histories.of_data = former


def is_claimed(graph: Graph, device: Device) -> bool:
    return all(device.can_run(node) for node in graph.nodes)


def plan_for(graph: Graph, operands: Sequence[Buffer], device: Device) -> Executable:
    return plans.Plan(graph, [InputInfo(buffer.layout) for buffer in operands], device).run


def _scalars_last(trial: Trial, graph: Graph) -> tuple[Graph, list[InputInfo]]:
    pairs = sorted(zip(graph.inputs, trial.operands), key=lambda pair: pair[1].scalar)
    return replace(graph, inputs=[x for x, _ in pairs]), [InputInfo(scalar=x.scalar) for _, x in pairs]


def compiled(trial: Trial, graph: Graph, device: Device, scope: SizeScope) -> Compiled:
    """Compiles the trial's graph, or one that differs from it in sizes alone, as the runtime would."""
    graph, sources = _scalars_last(trial, graph)
    return compile_graph(graph, sources, device, scope, lambda: "a trial")


def planned(trial: Trial, graph: Graph, device: Device, scope: SizeScope | None = None) -> plans.Plan:
    """Like `compiled`, for the tier that is in force when the plan is bound."""
    return plans.Plan(*_scalars_last(trial, graph), device, scope)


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


def run(trial: Trial, device: Device, tier: Tier = "compiled") -> list[Array]:
    """The trial's results on that device. The runtime drives or falls back for what is not claimed."""
    if tier == "direct" or not is_claimed(trial.graph, device):
        with in_tier(tier):
            return execute(planned(trial, trial.graph, device).run, trial, device)
    executable = compiled(trial, trial.graph, device, SizeScope()).bind(())
    assert executable is not None, "a graph without symbols has no guards"
    return execute(executable, trial, device)
