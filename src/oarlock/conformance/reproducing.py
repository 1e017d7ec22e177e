"""Writes the few lines of Python that repeat a failing experiment."""

from __future__ import annotations

from typing import Any

import numpy as np

from oarlock.conformance.experiments import Experiment
from oarlock.conformance.running import tiers_of
from oarlock.graph import Array, DType, Graph
from oarlock.ops.windows import Window

PERIOD, LISTED = 7, 128  # an array of over `LISTED` elements is written as its first few, repeated


def _array_text(array: Array, scalar: bool) -> str | None:
    elements = array.ravel()
    repeats = array.size > PERIOD and np.resize(elements[:PERIOD], array.size).tobytes() == elements.tobytes()
    if array.size > LISTED and not repeats:
        return None
    listed = ", ".join(map(str, elements[: PERIOD if repeats else None]))
    return f'operand([{listed}], {array.shape}, "{array.dtype.name}"){"[()]" * scalar}'


def _attr_text(attr: Any) -> str:
    if isinstance(attr, type):
        return attr.__name__
    return f'"{attr.name}"' if isinstance(attr, DType) else repr(attr)


def reproduction(experiment: Experiment, device: str, dtype: str) -> str:
    """A program that fails in the same way, in its own process."""
    trial, (node,) = experiment.trial, experiment.trial.graph.nodes
    texts = [_array_text(array, operand.scalar) for array, operand in zip(trial.arrays, trial.operands)]
    if None in texts or any(isinstance(attr, Graph) for attr in node.attrs.values()):
        return f"from oarlock.testing import verify\n\nverify({device!r}, {experiment.operator!r}, {dtype!r})"
    names = {value: f"x{n}" for n, value in enumerate(trial.graph.inputs)}
    attrs = ", ".join(f"{name!r}: {_attr_text(attr)}" for name, attr in node.attrs.items())
    flags = {
        "gradient": experiment.judged != "result",
        "static": experiment.static,
        "strided": experiment.strided,
    }
    arguments = [
        repr(device),
        repr(node.op.name),
        f"[{', '.join(names[x] if x else 'None' for x in node.inputs)}]",
    ]
    arguments += [f"{{{attrs}}}"] * bool(attrs) + [f"{name}=True" for name, flag in flags.items() if flag]
    arguments += [f"tier={experiment.tier!r}"] * (len(tiers_of(device)) > 1)
    body = "\n".join([*map("{} = {}".format, names.values(), texts), f"compare({', '.join(arguments)})"])
    imports = ["from math import inf, nan"] * ("inf" in body or "nan" in body)
    imports.append(f"from oarlock.testing import {'Window, ' * (Window.__name__ in body)}compare, operand")
    return "\n".join([*imports, "", body])
