"""Makes a failing experiment small, and writes the lines that repeat it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from oarlock.conformance.experiments import Experiment, is_valid
from oarlock.conformance.operands import Array
from oarlock.conformance.trials import Trial, resized
from oarlock.graph import DType, Graph
from oarlock.ops.windows import Window
from oarlock.passes.resizing import split_sizes

_PERIOD, _LISTED = 7, 128  # a larger array is written as its first elements, repeated


class TiredError(Exception):
    """Further attempts would take too long."""


def _cut(trial: Trial, old: int, new: int) -> Trial | None:
    """With one size made smaller everywhere, and the leading elements kept."""
    try:
        smaller = resized(trial, [new if size == old else size for size in split_sizes(trial.graph, ())[1]])
    except (TypeError, ValueError):
        return None
    corners = [np.array(x[tuple(map(slice, y.shape))]) for x, y in zip(trial.arrays, smaller.arrays)]
    return replace(smaller, arrays=tuple(corners))


def _smaller(experiment: Experiment, fails: Callable[[Experiment], bool]) -> Iterator[Experiment]:
    valid = is_valid(experiment.trial)

    def attempt(trial: Trial | None) -> Experiment | None:
        changed = trial and replace(experiment, trial=trial)
        return changed if changed and is_valid(changed.trial) == valid and fails(changed) else None

    for size in sorted(set(split_sizes(experiment.trial.graph, ())[1]), reverse=True):
        base, passing, failing = experiment.trial, 0, size
        while failing - passing > 1:
            middle = passing + 1 if passing < 2 else (passing + failing) // 2
            if found := attempt(_cut(base, size, middle)):
                yield (experiment := found)
            passing, failing = (passing, middle) if found else (middle, failing)
    arrays = experiment.trial.arrays
    if any(x.size > _LISTED for x in arrays):
        periodic = tuple(np.resize(x.ravel()[:_PERIOD], x.shape) if x.size > _LISTED else x for x in arrays)
        if found := attempt(replace(experiment.trial, arrays=periodic)):
            yield found


def shrunk(experiment: Experiment, fails: Callable[[Experiment], bool]) -> Experiment:
    """`fails` may raise `TiredError`, which ends the search."""
    with contextlib.suppress(TiredError):
        for smaller in _smaller(experiment, fails):
            experiment = smaller
    return experiment


def _array_text(array: Array, scalar: bool) -> str | None:
    elements = array.ravel()
    repeats = (
        array.size > _PERIOD and np.resize(elements[:_PERIOD], array.size).tobytes() == elements.tobytes()
    )
    if array.size > _LISTED and not repeats:
        return None
    listed = ", ".join(map(str, elements[: _PERIOD if repeats else None]))
    return f'operand([{listed}], {array.shape}, "{array.dtype.name}"){"[()]" * scalar}'


def _attr_text(attr: Any) -> str:
    return (
        attr.__name__
        if isinstance(attr, type)
        else f'"{attr.name}"'
        if isinstance(attr, DType)
        else repr(attr)
    )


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
    body = "\n".join([*map("{} = {}".format, names.values(), texts), f"compare({', '.join(arguments)})"])
    imports = ["from math import inf, nan"] * ("inf" in body or "nan" in body)
    imports.append(f"from oarlock.testing import {'Window, ' * (Window.__name__ in body)}compare, operand")
    return "\n".join([*imports, "", body])
