"""The checks of `oarlock check`, for a vendor's own tests. `docs/conformance.md` shows their use."""

from __future__ import annotations

import atexit
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from oarlock.conformance import checking, contract, experiments, running
from oarlock.conformance.findings import FAILING, ON_DEVICE
from oarlock.conformance.gaps import read_gaps
from oarlock.conformance.isolation import Worker
from oarlock.conformance.trials import trial_on
from oarlock.devices import registry
from oarlock.graph import OPS, Array, dtypes
from oarlock.ops.windows import Window

__all__ = ["Window", "compare", "operand", "suite", "verify"]


_T = TypeVar("_T")


def _named(kind: str, known: Mapping[str, _T], name: str) -> _T:
    if name not in known:
        raise ValueError(f"there is no {kind} named {name!r}")
    return known[name]


def operand(elements: Sequence[Any], shape: Sequence[int], dtype: str) -> Array:
    """An array of that shape, filled with the elements over and over."""
    return np.resize(np.array(elements, _named("dtype", dtypes.BY_NAME, dtype).numpy), shape)


def _ran_right(device: str, experiment: experiments.Experiment) -> bool:
    """False if the device does not take the call. If it does and is wrong, this raises."""
    verdict = experiments.conduct(registry.find(*registry.parse(device)), experiment)
    if verdict.status:
        tier = f" in the {experiment.tier} tier" * (len(running.tiers_of(device)) > 1)
        raise AssertionError(
            f"{experiment.operator} on {device} is {verdict.status}{tier}: {verdict.problem}"
        )
    return verdict.routes[-1] in ON_DEVICE


def compare(
    device: str,
    operator: str,
    operands: Sequence[Any],
    attrs: Mapping[str, Any] | None = None,
    *,
    gradient: bool = False,
    static: bool = False,
    strided: bool = False,
    tier: str | None = None,
) -> None:
    """Runs one call in this process, and raises `AssertionError` unless the device runs it and is right.

    An operand is an array, a NumPy scalar for a Python number, or None. `gradient` judges the gradients too,
    `static` runs the call as a `Program`, and `strided` lays the operands out with their axes rotated.
    On `cpu` it runs in both tiers, unless `tier` is "compiled" or "direct".
    """
    given = {k: _named(k, dtypes.BY_NAME, x) if k == "dtype" else x for k, x in (attrs or {}).items()}
    trial = trial_on(_named("operator", OPS, operator), operands, given)
    tiers: dict[str, running.Tier] = {name: name for name in running.tiers_of(device)}
    judged: Any = "both" if gradient else "result"
    for each in tiers.values() if tier is None else [_named(f"tier of {device}", tiers, tier)]:
        if not _ran_right(device, experiments.Experiment(operator, trial, judged, static, strided, each)):
            raise AssertionError(f"{device} does not take this call of {operator}")


def verify(device: str, operator: str, dtype: str) -> None:
    """`compare`, for each of the operator's samples that the device takes. It must take one at least."""
    if operator == contract.NAME:
        for cell in contract.examine(registry.find(*registry.parse(device))):
            if cell.problem:
                raise AssertionError(f"{cell.blame} on {device} is {cell.status}: {cell.problem}")
        return
    pairs, tiers = checking.pairs([operator], [dtype]), running.tiers_of(device)
    samples = [x for pair in pairs if pair[0] != contract.NAME for x in checking.experiments_of(*pair, tiers)]
    if not sum(_ran_right(device, experiment) for experiment in samples):
        raise AssertionError(f"{device} does not take {operator} in {dtype}")


def suite(
    device: str,
    *,
    gaps: str | os.PathLike[str] | None = None,
    ops: Sequence[str] = (),
    dtypes: Sequence[str] = (),
    timeout: float = 60,
) -> Callable[..., None]:
    """A pytest function with a case for each operator and dtype. Give it a name that starts with `test`."""
    import pytest

    known, worker = read_gaps(gaps, checking.ROWS) if gaps else [], Worker(device, timeout)
    atexit.register(worker.close)

    def test(operator: str, dtype: str) -> None:
        cells = checking.check_pair(worker, operator, dtype, known)
        for cell in cells:
            if cell.status in FAILING:
                problem = f"{cell.operator} is {cell.failure}, and {cell.blame} is to blame: {cell.problem}"
                pytest.fail(f"{problem}\n\n{cell.reproduction}", pytrace=False)
            if cell.unexpected_pass:
                warnings.warn(f"unexpected pass: {cell.operator} in {dtype} ({cell.gap})", stacklevel=1)
        if exempt := [cell for cell in cells if cell.status == "exempt"]:
            pytest.xfail(exempt[0].gap)
        if not (cells and cells[0].trials):
            pytest.skip(cells[0].status if cells else "the device has none of the optional parts")

    return pytest.mark.parametrize(("operator", "dtype"), checking.pairs(ops, dtypes))(test)
