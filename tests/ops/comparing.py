"""Compares a trial's results with the references, and its gradients with finite differences."""

from dataclasses import replace

import numpy as np

from oarlock.conformance.judging import assert_agree, has_signed_zeros
from oarlock.conformance.trials import with_gradients
from oarlock.devices.reference import Interpreter

_STEP, _SLOPE_TOLERANCE = 1e-6, 1e-5


def assert_like_reference(trial, found, slack=1):
    """Compares a device's results with those of the NumPy references."""
    for n, (result, wanted) in enumerate(zip(found, Interpreter(trial.graph)(*trial.arrays), strict=True)):
        assert_agree(trial.labels[n], result, wanted, slack, signed=has_signed_zeros(trial))


def _along(change, gradient):
    """Each element's share of the change in a real loss."""
    return np.asarray((change * gradient.conj()).real)


def assert_like_finite_differences(trial):
    """Checks the gradient of each varied 64-bit input along a random direction, on the references."""
    both = with_gradients(trial)
    gradients = Interpreter(both.graph)(*both.arrays)[len(trial.labels) :]
    weights = both.arrays[len(trial.arrays) :]
    forward, rng = Interpreter(trial.graph), np.random.default_rng(0)
    for position, gradient in zip(trial.varied, gradients, strict=True):
        x = trial.arrays[position]
        direction = rng.uniform(0.5, 1, x.shape) * rng.choice([-1, 1], x.shape)
        if x.dtype.kind == "c":
            direction = direction * np.exp(1j * rng.uniform(0, np.pi, x.shape))
        ahead, behind = (
            forward(*trial.arrays[:position], np.asarray(x + step * direction), *trial.arrays[position + 1 :])
            for step in (_STEP, -_STEP)
        )
        terms = [_along(ahead[n] - behind[n], by) / (2 * _STEP) for n, by in zip(trial.weighed, weights)]
        measured, derived = sum(map(np.sum, terms)), np.sum(_along(direction, gradient))
        scale = 1 + np.sqrt(sum(np.sum(term * term) for term in terms))
        if not abs(measured - derived) <= _SLOPE_TOLERANCE * scale:
            raise AssertionError(
                f"the gradient of input {position} gives slope {derived}; finite differences give {measured}"
            )


def gradients_alone(trial):
    """The trial whose results are this one's gradients, for checking the second order."""
    both, count = with_gradients(trial), len(trial.labels)
    return replace(
        both, graph=replace(both.graph, outputs=both.graph.outputs[count:]), labels=both.labels[count:]
    )
