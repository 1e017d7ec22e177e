"""The checks of `oarlock check`, for a vendor's own tests. `docs/conformance.md` shows their use."""

from __future__ import annotations

import atexit
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oarlock.conformance import checking, experiments
from oarlock.conformance.gaps import read_gaps
from oarlock.conformance.isolation import Worker
from oarlock.conformance.trials import trial_on
from oarlock.devices import registry
from oarlock.graph import OPS, dtypes
from oarlock.ops.windows import Window

__all__ = ["Window", "compare", "operand", "suite", "verify"]


def operand(elements: Sequence[Any], shape: Sequence[int], dtype: str) -> NDArray[Any]:
    """An array of that shape, filled with the elements over and over."""
    return np.resize(np.array(elements, dtypes.BY_NAME[dtype].numpy), shape)


def _require(device: str, experiment: experiments.Experiment) -> bool:
    verdict = experiments.conduct(registry.find(*registry.parse(device)), experiment)
    if verdict.status:
        raise AssertionError(f"{experiment.operator} on {device} is {verdict.status}: {verdict.problem}")
    return verdict.routes[-1] in experiments.RUNNING


def compare(
    device: str,
    operator: str,
    operands: Sequence[Any],
    attrs: Mapping[str, Any] | None = None,
    *,
    gradient: bool = False,
    static: bool = False,
    strided: bool = False,
) -> None:
    """Runs one call in this process, and raises `AssertionError` unless the device runs it and is right.

    An operand is an array, a NumPy scalar for a Python number, or None.
    """
    given = {name: dtypes.BY_NAME[x] if name == "dtype" else x for name, x in (attrs or {}).items()}
    trial = trial_on(OPS[operator], operands, given)
    if not _require(
        device, experiments.Experiment(operator, trial, "both" if gradient else "result", static, strided)
    ):
        raise AssertionError(f"{device} does not take this call of {operator}")


def verify(device: str, operator: str, dtype: str) -> None:
    """`compare`, for each of the operator's samples that the device takes."""
    for experiment in checking.experiments_of(operator, dtype):
        _require(device, experiment)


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
            if cell.status in checking.FAILING:
                problem = f"{cell.operator} is {cell.status}, and {cell.blame} is to blame: {cell.problem}"
                pytest.fail(f"{problem}\n\n{cell.reproduction}", pytrace=False)
            if cell.unexpected_pass:
                warnings.warn(f"unexpected pass: {cell.operator} in {dtype} ({cell.gap})", stacklevel=1)
        if exempt := [cell for cell in cells if cell.status == "exempt"]:
            pytest.xfail(exempt[0].gap)
        if not cells[0].trials:
            pytest.skip(cells[0].status)

    return pytest.mark.parametrize(("operator", "dtype"), checking.pairs(ops, dtypes))(test)
