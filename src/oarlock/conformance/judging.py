"""Decides whether results are right. Shape, dtype and values are judged apart."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oarlock.conformance.operands import Array
from oarlock.conformance.trials import Trial, with_gradients
from oarlock.devices.reference import Interpreter
from oarlock.graph import dtypes

# Relative to an element's size plus that of a typical element, since sums cancel.
TOLERANCES = {
    dtypes.bfloat16: 3e-2,
    dtypes.float16: 4e-3,
    dtypes.float32: 1e-5,
    dtypes.float64: 1e-11,
    dtypes.complex64: 1e-5,
    dtypes.complex128: 1e-11,
}
_STEP, _SLOPE_TOLERANCE = 1e-6, 1e-5


def _close(found: Array, wanted: Array, tolerance: float) -> Array:
    found, wanted = (x.astype(np.complex128 if x.dtype.kind == "c" else np.float64) for x in (found, wanted))
    with np.errstate(all="ignore"):
        finite = np.abs(wanted[np.isfinite(wanted)])
        # With extremes among them, the elements say nothing about each other's rounding.
        typical = float(np.median(finite)) if finite.size and finite.max() < 1e4 else 1
        return np.isclose(found, wanted, tolerance, tolerance * max(typical, 1), equal_nan=True)


def assert_agree(label: str, found: Array, wanted: Array, slack: float = 1) -> None:
    """Integers and bools must be equal; NaN and infinities must be in the same places."""
    if found.shape != wanted.shape:
        raise AssertionError(f"{label} has shape {list(found.shape)}, not {list(wanted.shape)}")
    if found.dtype != wanted.dtype:
        raise AssertionError(f"{label} has dtype {found.dtype}, not {wanted.dtype}")
    tolerance = TOLERANCES.get(dtypes.of(wanted))
    right = np.asarray(found == wanted if tolerance is None else _close(found, wanted, tolerance * slack))
    if not right.all():
        wrong = [tuple(place) for place in np.argwhere(~right).tolist()]
        shown = "; ".join(f"at {list(place)}, {found[place]} for {wanted[place]}" for place in wrong[:4])
        raise AssertionError(f"{label} has wrong values, {len(wrong)} of {wanted.size}: {shown}")


def assert_like_reference(trial: Trial, found: Sequence[Array], slack: float = 1) -> None:
    """Compares a device's results with those of the NumPy references."""
    for label, result, wanted in zip(
        trial.labels, found, Interpreter(trial.graph)(*trial.arrays), strict=True
    ):
        assert_agree(label, result, wanted, slack)


def assert_like_finite_differences(trial: Trial) -> None:
    """Checks the gradient of each varied float64 input along a random direction, on the references."""
    both = with_gradients(trial)
    gradients = Interpreter(both.graph)(*both.arrays)[len(trial.labels) :]
    weights = both.arrays[len(trial.arrays) :]
    forward, rng = Interpreter(trial.graph), np.random.default_rng(0)
    for position, gradient in zip(trial.varied, gradients, strict=True):
        x = trial.arrays[position]
        direction = rng.uniform(0.5, 1, x.shape) * rng.choice([-1, 1], x.shape)
        ahead, behind = (
            forward(*trial.arrays[:position], np.asarray(x + step * direction), *trial.arrays[position + 1 :])
            for step in (_STEP, -_STEP)
        )
        terms = [(ahead[n] - behind[n]) * weight / (2 * _STEP) for n, weight in zip(trial.weighed, weights)]
        measured, derived = sum(map(np.sum, terms)), np.sum(gradient * direction)
        scale = 1 + np.sqrt(sum(np.sum(term * term) for term in terms))
        if not abs(measured - derived) <= _SLOPE_TOLERANCE * scale:
            raise AssertionError(
                f"the gradient of input {position} gives slope {derived}; finite differences give {measured}"
            )


def gradients_alone(trial: Trial) -> Trial:
    """The trial whose results are this one's gradients, for checking the second order."""
    both, count = with_gradients(trial), len(trial.labels)
    return replace(
        both, graph=replace(both.graph, outputs=both.graph.outputs[count:]), labels=both.labels[count:]
    )
