"""Compares results and gradients with those that an `OpTest` expects, at the test's own tolerances."""

from __future__ import annotations

import numpy as np

from oarlock.graph import Array

# The least tolerances that halves can meet: of results, and of gradients.
_HALVES = {"float16": (1e-3, 2e-2), "bfloat16": (1e-2, 6e-2)}


def _wide(array: Array) -> Array:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def assert_close(label: str, found: Array, wanted: Array, atol: float, rtol: float, equal_nan: bool) -> None:
    """Tests compute what they expect in any dtype. A single element may lack its axis."""
    if found.shape != wanted.shape and not (found.ndim + wanted.ndim == 1 and found.size == wanted.size):
        raise AssertionError(f"{label} has shape {list(found.shape)}, not {list(wanted.shape)}")
    if found.dtype.kind in "iub" and wanted.dtype.kind in "iub":
        np.testing.assert_array_equal(found, wanted.reshape(found.shape), err_msg=label)
        return
    least = max(_HALVES.get(x.dtype.name, (0,))[0] for x in (found, wanted))
    found, wanted = _wide(found), _wide(wanted)
    np.testing.assert_allclose(
        found, wanted.reshape(found.shape), max(rtol, least), max(atol, least), equal_nan, label
    )


def assert_gradient(label: str, found: Array, wanted: Array, limit: float, seed: float, noise: float) -> None:
    """Errors are relative to the gradient's own size, so zeros never pass for a small one."""
    if found.shape != wanted.shape:
        raise AssertionError(f"{label} has shape {list(found.shape)}, not {list(wanted.shape)}")
    if found.size:
        limit = max(limit, _HALVES.get(found.dtype.name, (0, 0))[1])
        found, wanted = _wide(found), _wide(wanted)
        finite = np.abs(wanted[np.isfinite(wanted)])
        typical = float(np.sqrt(np.mean(finite**2))) if finite.size else 0
        floor = typical if typical > noise * seed else seed  # less than that is a zero, and its rounding
        np.testing.assert_allclose(found, wanted, limit, limit * floor, err_msg=label)
