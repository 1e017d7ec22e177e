"""Compares results and gradients with those that an `OpTest` expects, at the test's own tolerances."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from oarlock.graph import Array


class Tolerance(NamedTuple):
    """What the test gave. Where it gave none, a default for the dtype applies."""

    atol: float | None
    rtol: float | None


_RESULT_DEFAULTS = {"float16": 1e-3, "bfloat16": 1e-2}
_GRADIENT_DEFAULTS = {"float16": 2e-2, "bfloat16": 6e-2}


def wide(array: Array) -> Array:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def assert_shape(label: str, found: Array, shape: tuple[int, ...]) -> None:
    if found.shape != shape:
        raise AssertionError(f"{label} has shape {list(found.shape)}, not {list(shape)}")


def assert_dtype(label: str, found: Array, wanted: Array) -> None:
    if found.dtype != wanted.dtype:
        raise AssertionError(f"{label} has dtype {found.dtype}, not {wanted.dtype}")


def assert_close(label: str, found: Array, wanted: Array, tolerance: Tolerance, equal_nan: bool) -> None:
    """Integers must be equal unless the test gives a tolerance."""
    assert_shape(label, found, wanted.shape)
    exact = found.dtype.kind in "iub"
    default = 0 if exact else _RESULT_DEFAULTS.get(found.dtype.name, 1e-5)
    atol, rtol = (default if given is None else given for given in tolerance)
    if exact and atol < 1 and wanted.dtype.kind in "iub":  # float64 cannot tell large ones apart
        np.testing.assert_array_equal(found, wanted, err_msg=label)
    else:
        np.testing.assert_allclose(wide(found), wide(wanted), rtol, atol, equal_nan, label)


def gradient_limits(
    tolerance: Tolerance, dtype: str, wanted: Array, seed: float, noise: float
) -> tuple[float, float]:
    """`rtol` and `atol`. Errors are relative to the gradient's own size, so zeros never pass for a small one.

    A gradient below `noise` times the outputs' gradient, `seed`, is a zero and its rounding.
    """
    rtol = _GRADIENT_DEFAULTS.get(dtype, 0.005) if tolerance.rtol is None else tolerance.rtol
    finite = np.abs(wide(wanted)[np.isfinite(wanted)])
    typical = float(np.sqrt(np.mean(finite**2))) if finite.size else 0
    return rtol, max(rtol * (typical if typical > noise * seed else seed), tolerance.atol or 0)
