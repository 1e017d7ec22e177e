"""Checks a model's own operators on a device, each on the operands that the references gave it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from oarlock import devices
from oarlock.conformance import isolation, judging, running
from oarlock.conformance.experiments import failure_of
from oarlock.devices import Device, UnsupportedError, observation
from oarlock.formats import model_files
from oarlock.formats.model import Declared, Operation
from oarlock.graph import Array, dtypes
from oarlock.ops.creation import number_array
from oarlock.paddle._core.nests import leaves, map_leaves
from oarlock.paddle._opset.feeds import fed_tensor
from oarlock.paddle._opset.loaded import LoadedModel
from oarlock.paddle._tensor import Tensor
from oarlock.runtime.tensor import generator, placement, state
from oarlock.runtime.tensor.dispatch import copy_of, value_of

_FREE_SIZE = 64  # for an unknown size after the first, which is 1
_SLACK = 10  # a model's sums are long, and here the references round too


@dataclass
class ModelReport:
    inputs: dict[str, str] = field(default_factory=dict)
    operators: int = 0
    fallback: Counter[str] = field(default_factory=Counter)
    unsupported: Counter[str] = field(default_factory=Counter)
    first_failure: dict[str, str] | None = None  # its operator, status and problem

    def summary(self) -> str:
        lines = [f"Input {name}: {type}" for name, type in self.inputs.items()]
        for title, counts in ("Would fall back to the CPU", self.fallback), ("Cannot run", self.unsupported):
            if counts:
                lines.append(f"{title}: {', '.join(f'{name} ({n})' for name, n in counts.most_common())}")
        ran = self.operators - self.fallback.total() - self.unsupported.total()
        verdict = f"{ran} of {self.operators} operators ran on the device, and agree with the reference."
        if self.first_failure:
            verdict = "The first to fail is {operator}, {status}: {problem}".format_map(self.first_failure)
        return "\n".join([*lines, verdict])


class _Twin(LoadedModel):
    """Runs on the references, and has the device repeat each operator."""

    device: Device
    report: ModelReport

    def _operation(self, operation: Operation, values: dict[str, Any], training: bool) -> None:
        if operation.blocks:
            return super()._operation(operation, values, training)
        keys = generator.default.state
        taken = [name for names in operation.inputs.values() for name in names]
        operands = {name: map_leaves(_copied, values[name]) for name in taken}
        super()._operation(operation, values, training)
        made = [name for names in operation.outputs.values() for name in names if name in values]
        wanted = _arrays([values[name] for name in made])
        self.report.operators += 1
        title = f"{operation.kind} (number {self.report.operators}, which gives {', '.join(made)})"
        isolation.announce(title)
        generator.default.state = keys
        try:
            self._repeat(operation, operands, made, wanted)
        except UnsupportedError:
            self.report.unsupported[operation.kind] += 1
        except Exception as error:
            failure = dict(zip(("operator", "status", "problem"), (title, *failure_of(error))))
            self.report.first_failure = self.report.first_failure or failure

    def _repeat(
        self, operation: Operation, operands: Any, made: Sequence[str], wanted: Sequence[Array]
    ) -> None:
        device = self.device
        with state.isolated(), state.on(device), running.in_tier("compiled"), observation.observe() as seen:
            moved = map_leaves(lambda x: _copied(x, device), operands)
            super()._operation(operation, moved, False)
            found = _arrays([moved[name] for name in made])
        if seen.fallbacks or any(name.startswith("NumPy:") for name in seen.kernels):
            self.report.fallback[operation.kind] += 1
        graphs = " ".join(seen.kernels).replace(",", " ").split()
        for position, (ours, theirs) in enumerate(zip(found, wanted, strict=True)):
            declared = {dtypes.BY_NAME[device.precision(name, theirs.dtype.name)] for name in graphs}
            coarsest = max(declared - {dtypes.of(theirs)}, key=judging.TOLERANCES.__getitem__, default=None)
            judging.assert_agree(f"result {position}", ours, theirs, _SLACK, coarsest, scaled=True)


def _copied(x: Any, device: Device | None = None) -> Any:
    """A number that the file fixes stays known as one."""
    if not isinstance(x, Tensor):
        return x
    twin = copy_of(x) if device is None else copy_of(placement.moved(x, device))
    vars(twin).update({name: item for name, item in vars(x).items() if name == "_number"})
    return twin


def _arrays(nest: Any) -> list[Array]:
    return [value_of(x).to_numpy() for x in leaves(nest) if isinstance(x, Tensor)]


def _drawn(declared: Declared, shape: Sequence[int] | None, rng: np.random.Generator) -> Array:
    sizes = shape or [
        size if size >= 0 else _FREE_SIZE if axis else 1 for axis, size in enumerate(declared.shape)
    ]
    elements = rng.normal(size=sizes) if declared.dtype.differentiable else rng.integers(0, 2, sizes)
    return number_array(elements, declared.dtype)


def check_model(
    device: Device, path: str, shapes: Mapping[str, Sequence[int]], arrays: Mapping[str, Array]
) -> ModelReport:
    with state.on(devices.find("reference")), state.grad_mode(False):
        model = _Twin(*model_files.paths_named(path))
        model.device, model.report = device, ModelReport()
        names, rng = [x.name for x in model.inputs], np.random.default_rng(0)
        if strays := [name for name in (*shapes, *arrays) if name not in names]:
            raise ValueError(f"the model has no input {strays[0]!r}, only {', '.join(map(repr, names))}")
        inputs = [
            fed_tensor(x, arrays[x.name] if x.name in arrays else _drawn(x, shapes.get(x.name), rng))
            for x in model.inputs
        ]
        model.report.inputs = {name: str(tensor._type) for name, tensor in zip(names, inputs)}
        model.run(inputs)
    return model.report
