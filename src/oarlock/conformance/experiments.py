"""Runs one trial on a device, through the same paths as a user's program, and judges it."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from oarlock.conformance import calling, judging, running
from oarlock.conformance.findings import ON_DEVICE
from oarlock.conformance.oracle import exact_results
from oarlock.conformance.samples import RECORDS
from oarlock.conformance.trials import Trial, transposed, with_gradients
from oarlock.devices import Device, UnsupportedError
from oarlock.devices.cpu.direct.routines import is_kept_whole
from oarlock.devices.reference import Interpreter
from oarlock.graph import Array, Graph, Node, dtypes
from oarlock.ops.autodiff import Gradient
from oarlock.ops.indexing import CheckFailedError
from oarlock.paddle._tensor import tensor_from_array
from oarlock.passes.checks import can_fail
from oarlock.passes.decomposition import can_run, decompose
from oarlock.runtime.capture.replay import replay
from oarlock.runtime.execute import fallback
from oarlock.runtime.lazy.values import Scalar
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.dispatch import value_of


@dataclass(frozen=True)
class Experiment:
    operator: str
    trial: Trial  # of the forward call alone
    judged: Literal["result", "gradient", "both"] = "result"
    static: bool = False
    strided: bool = False
    tier: running.Tier = "compiled"

    @property
    def forward(self) -> Trial:
        return transposed(self.trial) if self.strided else self.trial

    @property
    def whole(self) -> Trial:
        return self.forward if self.judged == "result" else with_gradients(self.forward)


class Verdict(NamedTuple):
    routes: tuple[str, ...] = ()  # how the result, and then the gradient, reach the device
    status: str = ""  # "wrong" or "crashed"
    problem: str = ""


def route_of(nodes: Sequence[Node], device: Device) -> str:
    if device.name == "cpu":  # it decomposes every composite, and has NumPy for the rest
        driven = all(can_run(x, lambda part: device.claims(part) or bool(part.regions)) for x in nodes)
        return "native" if driven else "fallback"
    if fallback.lacking(nodes, device):
        return "fallback" if fallback.is_allowed(device) else "unsupported"
    return "native" if all(map(device.claims, nodes)) else "decomposed"


def tolerance_of(graph: Graph, device: Device, operator: str) -> judging.Tolerance:
    """That of the record, widened for long sums and for any precision that the device declares."""
    declares = getattr(device.precision, "__func__", None) is not Device.precision
    nodes = decompose(graph, device.claims).nodes if declares else []
    declared = {
        dtypes.BY_NAME[device.precision(node.op.name, value.dtype.name)]
        for node in nodes
        for value in (*node.operands, *node.outputs)
        if value.dtype.differentiable and device.precision(node.op.name, value.dtype.name) != value.dtype.name
    }
    large = any(int(x.type.size) > 2**14 for x in graph.inputs)
    slack = (RECORDS[operator].slack if operator in RECORDS else 3) * (4 if large else 1)
    return judging.Tolerance(slack, max(declared, key=judging.TOLERANCES.__getitem__, default=None))


def _calls(experiment: Experiment, operands: Sequence[Any], between: Callable[[], None]) -> list[Any]:
    forward = experiment.forward
    inputs, seeds = operands[: len(forward.arrays)], operands[len(forward.arrays) :]
    varied = [inputs[n] for n in forward.varied] if seeds else []
    for tensor in varied:
        tensor.stop_gradient = False
    results: list[Any] = replay(forward.graph, inputs)
    between()
    if not seeds:
        return results
    return results + calling.gradients([results[n] for n in forward.weighed], seeds, varied)


def _as_program(experiment: Experiment, operands: Sequence[Any]) -> list[Any]:
    feed = {str(number): tensor for number, tensor in enumerate(operands)}
    return calling.as_program(lambda fed: _calls(experiment, [*fed.values()], lambda: None), feed)


def _results(experiment: Experiment, whole: Trial, device: Device) -> list[Array]:
    """In eager mode the forward call runs before the gradient is recorded. A program is one graph."""
    with calling.running_on(device, experiment.tier):
        operands = [
            Scalar(array.item(), dtypes.of(array))
            if operand.scalar and not experiment.static
            else tensor_from_array(array)
            for operand, array in zip(whole.operands, whole.arrays)
        ]
        found = (
            _as_program(experiment, operands)
            if experiment.static
            else _calls(experiment, operands, state.synchronize)
        )
        arrays = [value_of(tensor).to_numpy() for tensor in found]
        for position, (operand, array) in enumerate(zip(operands, whole.arrays)):
            if not isinstance(operand, Scalar):
                judging.assert_untouched(f"input {position}", value_of(operand).to_numpy(), array)
        return arrays


def _canonical(graph: Graph, arrays: Sequence[Array]) -> list[Array]:
    known = dict(zip(graph.outputs, arrays))
    for node in graph.nodes:
        record = RECORDS.get(node.op.name)
        if record and record.canonical and all(y in known for y in node.outputs):
            known.update(zip(node.outputs, record.canonical(*(known[y] for y in node.outputs))))
            arrays = [known[y] for y in graph.outputs]
    return [*arrays]


def assert_right(
    trial: Trial, found: Sequence[Array], tolerance: judging.Tolerance, positions: Sequence[int]
) -> None:
    """With extreme operands, a formula may overflow in its own dtype and not in float64. Either will do."""
    wanted = exact_results(trial.graph, trial.arrays)
    others = Interpreter(trial.graph)(*trial.arrays) if any(map(judging.is_extreme, trial.arrays)) else wanted
    found, wanted, others = (_canonical(trial.graph, arrays) for arrays in (found, wanted, others))
    signed = judging.has_signed_zeros(trial)
    for n in positions:
        judging.assert_agree(
            trial.labels[n], found[n], wanted[n], *tolerance, alternative=others[n], signed=signed
        )


def _judge(experiment: Experiment, device: Device) -> None:
    whole, count = experiment.whole, len(experiment.trial.labels)
    try:
        if any(map(can_fail, experiment.trial.graph.nodes)):
            Interpreter(experiment.trial.graph)(*experiment.trial.arrays)
    except CheckFailedError as failure:
        try:
            _results(experiment, whole, device)
        except failure.kind:
            return
        raise judging.Disagreement(f"the call was not refused, though {failure}") from None
    positions = range(count if experiment.judged == "gradient" else 0, len(whole.labels))
    tolerance = tolerance_of(whole.graph, device, experiment.operator)
    assert_right(whole, _results(experiment, whole, device), tolerance, positions)


def failure_of(error: Exception) -> tuple[str, str]:
    if isinstance(error, judging.Disagreement):
        return "wrong", str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return "crashed", f"{type(error).__name__}: {error} (at {frame.filename}:{frame.lineno})"


def conduct(device: Device, experiment: Experiment) -> Verdict:
    """What would fall back is not run, since that would only compare the CPU with itself."""
    routes = [route_of(experiment.trial.graph.nodes, device)]
    if experiment.judged != "result":
        nodes = [x for x in with_gradients(experiment.trial).graph.nodes if isinstance(x.op, Gradient)]
        routes.append(route_of(nodes, device) if routes[0] in ON_DEVICE else routes[0])
    if routes[-1] not in ON_DEVICE:
        experiment = replace(experiment, judged="result")
    try:
        if routes[0] in ON_DEVICE:
            _judge(experiment, device)
    except UnsupportedError:
        return Verdict(("unsupported",) * len(routes))
    except Exception as error:
        return Verdict(tuple(routes), *failure_of(error))
    return Verdict(tuple(routes))


def find_culprit(device: Device, experiment: Experiment, announce: Callable[[str], None]) -> str | None:
    """Runs the device's own steps one at a time, each on what the device gave, up to the first that fails."""
    whole = experiment.whole
    claims = is_kept_whole if experiment.tier == "direct" else device.claims
    graph, name = decompose(whole.graph, claims), "upload"
    try:
        announce(name)
        buffers = {value: device.write(array) for value, array in zip(graph.inputs, whole.arrays)}
        for value, array in zip(graph.inputs, whole.arrays):
            judging.assert_untouched("an input", device.read(buffers[value]), array)
        for node in graph.nodes:
            announce(name := node.op.name)
            step = Graph(list(dict.fromkeys(node.operands)), [node], list(node.outputs))
            given = [buffers[value] for value in step.inputs]
            arrays = tuple(np.array(device.read(buffer)) for buffer in given)
            with running.in_tier(experiment.tier):
                buffers.update(zip(node.outputs, running.plan_for(step, given, device)(given, ())))
            for buffer, array in zip(given, arrays):
                judging.assert_untouched("an input", device.read(buffer), array)
            found = [device.read(buffers[value]) for value in node.outputs]
            trial = Trial(step, (), arrays, ("a result",) * len(found))
            assert_right(trial, found, tolerance_of(step, device, name), range(len(found)))
    except CheckFailedError:
        return None
    except Exception:
        return name
    return None
