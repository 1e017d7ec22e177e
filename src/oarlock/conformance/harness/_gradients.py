"""The gradient check of an `OpTest`."""

from __future__ import annotations

import unittest
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from oarlock import devices
from oarlock.conformance.harness._calls import Arrays, TestCall
from oarlock.conformance.harness._comparing import (
    Tolerance,
    assert_dtype,
    assert_shape,
    gradient_limits,
    wide,
)
from oarlock.conformance.harness._differences import FiniteDifferences
from oarlock.devices import Device
from oarlock.graph import Array, dtypes


class GradientCheck(NamedTuple):
    call: TestCall
    inputs: list[str]  # whose gradients are compared
    sources: list[str]  # whose gradients are computed
    seeds: Arrays  # the outputs' gradients
    tolerance: Tolerance

    def against_given(self, device: Device, given: Sequence[Any]) -> None:
        """Compares the device's gradients with the test's own."""
        if len(given) < len(self.inputs):
            raise ValueError(f"user_defined_grads has {len(given)} arrays for {len(self.inputs)} inputs")
        wanted = {name: _fitted(x, self.call.inputs[name].shape) for name, x in zip(self.inputs, given)}
        self._compare(device, wanted, noise=1e-6)

    def against_differences(self, device: Device, step: float) -> None:
        """Compares the device's gradients with the reference's in float64, and those with finite differences.

        So every element is compared, and no difference is taken in a dtype that is too coarse for it.
        """
        exact = self.call.in_double()
        reference = devices.find("reference")
        wanted, outputs = exact.gradients(reference, self.sources, self.seeds), exact.eager(reference)
        self._compare(device, wanted, noise=1e-12)
        defined = {name: np.isfinite(outputs[name]) for name in self.seeds}
        seeds = {name: (x * defined[name]).astype(outputs[name].dtype) for name, x in self.seeds.items()}
        if not all(mask.all() for mask in defined.values()):  # an infinity or a NaN has no slope
            wanted = exact.gradients(reference, self.sources, seeds)
        measured = self._replace(seeds=seeds)
        judged = {x: measured._assert_slopes(exact, x, wanted[x], device, step) for x in self.inputs}
        if unjudged := [name for name in self.inputs if not judged[name]]:
            raise unittest.SkipTest(f"{self.call.operation.kind} has no finite slope in {unjudged[0]}")

    def _label(self, name: str, device: Device) -> str:
        return f"the gradient of {self.call.operation.kind}'s {name} on {device}"

    def _limits(self, name: str, wanted: Array, noise: float) -> tuple[float, float]:
        seed = max(float(np.abs(x).max(initial=0)) for x in self.seeds.values())
        return gradient_limits(self.tolerance, self.call.inputs[name].dtype.name, wanted, seed, noise)

    def _compare(self, device: Device, wanted: Arrays, noise: float) -> None:
        found = self.call.gradients(device, self.sources, self.seeds)
        for name in self.inputs:
            label = self._label(name, device)
            assert_dtype(label, found[name], self.call.inputs[name])
            assert_shape(label, found[name], wanted[name].shape)
            rtol, atol = self._limits(name, wanted[name], noise)
            np.testing.assert_allclose(wide(found[name]), wide(wanted[name]), rtol, atol, err_msg=label)

    def _assert_slopes(
        self, exact: TestCall, name: str, gradient: Array, device: Device, step: float
    ) -> bool:
        """Whether there was any slope to compare with."""
        x, reference = exact.inputs[name], devices.find("reference")
        weights = _vector(list(self.seeds.values()))

        def outputs(point: Array) -> Array:
            moved = exact._replace(inputs=exact.inputs | {name: point.view(x.dtype).reshape(x.shape)})
            try:
                found = moved.eager(reference)
            except (ValueError, ArithmeticError):  # the step has left the operator's domain
                return np.full_like(weights, np.nan)
            vector = _vector([found[key] for key in self.seeds])
            return vector if vector.shape == weights.shape else np.full_like(weights, np.nan)

        differences = FiniteDifferences(outputs, _vector([x]), weights)
        if wrong := differences.mismatch(_vector([gradient]), step, *self._limits(name, gradient, 1e-12)):
            position = np.unravel_index(wrong.position // (x.itemsize // 8), x.shape)
            raise AssertionError(
                f"{self._label(name, device)} is {wrong.claimed:.8g} at {list(map(int, position))},"
                f" but finite differences give {wrong.measured:.8g}"
            )
        return bool(differences.judged) or not x.size


def _vector(arrays: Sequence[Array]) -> Array:
    """All the elements, with a complex one as its two parts."""
    return np.concatenate([wide(x).ravel().view(np.float64) for x in arrays])


def _fitted(given: Any, shape: tuple[int, ...]) -> Array:
    """One number may have any shape."""
    array = dtypes.from_bits(np.asarray(given))
    return array.reshape(shape) if array.size == np.prod(shape) == 1 else array


def given_seeds(outputs: Arrays, given: Any) -> Arrays:
    """The test's own gradients of the outputs. One number stands for all the elements."""
    listed = given if isinstance(given, list | tuple) else [given]
    if len(listed) != len(outputs):
        raise ValueError(f"user_defined_grad_outputs has {len(listed)} arrays for {len(outputs)} outputs")
    seeds = {}
    for (name, output), item in zip(outputs.items(), listed):
        seed = dtypes.from_bits(np.asarray(item))
        seeds[name] = np.full(output.shape, seed.reshape(())) if seed.size == 1 else seed
        assert_shape(f"the given gradient of {name}", seeds[name], output.shape)
    return seeds


def seeds_of_mean(outputs: Arrays) -> Arrays:
    return {name: np.full(y.shape, 1 / (max(y.size, 1) * len(outputs))) for name, y in outputs.items()}


def random_seeds(outputs: Arrays) -> Arrays:
    """A mean would hide the whole gradient of a softmax. These are exact in every dtype."""
    rng = np.random.default_rng(0)

    def draw(y: Array) -> Array:
        return np.asarray(rng.integers(16, 64, y.shape) / 64 * rng.choice([-1, 1], y.shape))

    return {name: draw(y) + 1j * draw(y) if y.dtype.kind == "c" else draw(y) for name, y in outputs.items()}
