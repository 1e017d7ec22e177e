"""Decides whether results are right. Shape, dtype and values are judged apart."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from oarlock.conformance.trials import Trial
from oarlock.graph import Array, DType, dtypes

# Relative to an element's size plus that of a typical element, since sums cancel.
TOLERANCES: dict[DType | None, float] = {
    **dict.fromkeys(dtypes.FLOAT8, 0),  # they have no arithmetic
    dtypes.bfloat16: 3e-2,
    dtypes.float16: 4e-3,
    dtypes.float32: 1e-5,
    dtypes.float64: 1e-11,
    dtypes.complex64: 1e-5,
    dtypes.complex128: 1e-11,
}
_EXTREME, _CANCELLED, _MANY = 1e4, 1e-9, 64

# IEEE 754 or C says which sign a zero from these has. It leaves that open for `maximum` and its kin.
SIGNED_ZEROS = frozenset([
    "neg", "abs", "floor", "ceil", "round", "trunc", "sqrt", "square", "exp", "expm1", "log", "log1p", "erf",
    "sin", "tan", "asin", "atan", "atan2", "sinh", "tanh", "asinh", "atanh", "add", "subtract", "multiply",
    "divide", "floor_divide", "remainder", "pow", "copysign", "where", "cast", "reshape", "transpose",
])  # fmt: skip


class Disagreement(AssertionError):
    """A result is wrong, as opposed to a kernel having raised an error of its own."""


class Tolerance(NamedTuple):
    slack: float = 1
    precision: DType | None = None  # a coarser dtype, whose tolerance applies


def is_extreme(array: Array) -> bool:
    if not dtypes.of(array).differentiable:
        return False
    sizes = np.abs(array).astype(np.float64)
    return not np.all((sizes < _EXTREME) & ((sizes > 1e-30) | (sizes == 0)))


def _typical(wanted: Array, scaled: bool) -> float:
    """What rounding errors are relative to. Terms are near 1, so a few results may be far below it."""
    finite = np.abs(wanted[np.isfinite(wanted)])
    if not finite.size or finite.max() < _CANCELLED:
        return 1
    if scaled:
        return float(finite.max())
    if finite.max() >= _EXTREME:  # the elements then say nothing about each other's rounding
        return 1
    return max(float(np.median(finite)), min(float(finite.max()), 1) if finite.size >= _MANY else 1)


def _close(found: Array, wanted: Array, tolerance: float, scaled: bool) -> Array:
    step = float(dtypes.of(wanted).limits.smallest_subnormal) if tolerance else 0
    found, wanted = (x.astype(np.complex128 if x.dtype.kind == "c" else np.float64) for x in (found, wanted))
    if wanted.dtype.kind == "c":  # as in C, one infinite part makes an infinity, whatever the other is
        found, wanted = (np.where(np.isinf(x), np.inf, x) for x in (found, wanted))
    with np.errstate(all="ignore"):
        return np.isclose(
            found, wanted, tolerance, tolerance * _typical(wanted, scaled) + step, equal_nan=True
        )


def _opposite_zeros(found: Array, wanted: Array) -> Array:
    return np.asarray((found == 0) & (wanted == 0) & (np.signbit(found) != np.signbit(wanted)))


def has_signed_zeros(trial: Trial) -> bool:
    """Whether its results' zeros have a defined sign. In a trial with gradients, they have none."""
    return all(x.startswith("result") for x in trial.labels) and all(
        node.op.name in SIGNED_ZEROS for node in trial.graph.nodes
    )


def assert_agree(
    label: str,
    found: Array,
    wanted: Array,
    slack: float = 1,
    precision: DType | None = None,
    *,
    alternative: Array | None = None,
    scaled: bool = False,
    signed: bool = False,
) -> None:
    """Integers and bools must be equal; NaN and infinities must be in the same places.

    An element may agree with the `alternative` instead. If `scaled`, errors are relative to the largest one.
    If `signed`, a zero where a zero is wanted must have the same sign.
    """
    if found.shape != wanted.shape:
        raise Disagreement(f"{label} has shape {list(found.shape)}, not {list(wanted.shape)}")
    if found.dtype != wanted.dtype:
        raise Disagreement(f"{label} has dtype {found.dtype}, not {wanted.dtype}")
    own = dtypes.of(wanted)
    # The halves' tolerances are wide already, and with all the slack nothing could fail them.
    limits = [
        TOLERANCES[x] * (min(slack, 2) if x in dtypes.HALVES else slack)
        for x in (own, precision)
        if x in TOLERANCES
    ]
    right = np.zeros(wanted.shape, bool)
    for expected in [wanted] if alternative is None or alternative is wanted else [wanted, alternative]:
        close = _close(found, expected, max(limits), scaled) if own in TOLERANCES else found == expected
        right |= close & ~_opposite_zeros(found, expected) if signed and own.kind == "float" else close
    if not right.all():
        wrong = np.argwhere(~right)
        shown = "; ".join(f"at {x}, {found[*x]!s} for {wanted[*x]!s}" for x in wrong[:4].tolist())
        raise Disagreement(f"{label} has wrong values, {len(wrong)} of {wanted.size}: {shown}")


def assert_untouched(label: str, found: Array, given: Array) -> None:
    if (found.shape, found.dtype) != (given.shape, given.dtype) or found.tobytes() != given.tobytes():
        raise Disagreement(f"{label} was overwritten")
