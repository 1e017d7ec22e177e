"""Each collective in JAX, as what one rank does with its parcel. The results are those that MPI gives."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from oarlock.graph import Attrs, Op, TensorType, dtypes
from oarlock.ops import collectives
from oarlock.ops.collectives import Ranks

AXIS = "ranks"

_FOLDS = {"sum": jnp.add, "avg": jnp.add, "prod": jnp.multiply, "max": jnp.maximum, "min": jnp.minimum}


def _summed(x: Array, *, scatter: bool) -> Array:
    return lax.psum_scatter(x, AXIS, tiled=True) if scatter else lax.psum(x, AXIS)  # type: ignore[no-untyped-call, no-any-return]


def _swapped(rows: Array) -> Array:
    return lax.all_to_all(rows, AXIS, 0, 0, tiled=True)  # type: ignore[no-untyped-call, no-any-return]


def _all_gather(row: Array, **_: Any) -> Array:
    return lax.all_gather(row, AXIS, tiled=True)  # type: ignore[no-any-return]


def _widened(x: Array) -> Array:
    return x.astype(dtypes.accumulator(dtypes.BY_NAME[x.dtype.name]).numpy)


def _finished(total: Array, like: Array, count: int, kind: str) -> Array:
    if kind == "avg":
        total = total if total.dtype.kind == "f" else total.astype(jnp.float64)
        # XLA would multiply by a constant's reciprocal.
        total = total / lax.optimization_barrier(jnp.full_like(total, count))  # type: ignore[no-untyped-call]
    return total.astype(like.dtype)


def _is_sum_in_any_order(x: Array, ranks: Ranks, kind: str) -> bool:
    """XLA's reductions take the ranks in an order of their own, and its `max` and `min` may drop a NaN."""
    exact = x.dtype.kind in "iu" or (len(ranks) == 2 and jnp.issubdtype(x.dtype, jnp.floating))
    return kind in ("sum", "avg") and exact


def _reduce_scatter(rows: Array, *, ranks: Ranks, kind: str) -> Array:
    if _is_sum_in_any_order(rows, ranks, kind):
        total = _summed(_widened(rows), scatter=True)
    else:
        total = functools.reduce(_FOLDS[kind], jnp.split(_widened(_swapped(rows)), len(ranks)))
    return _finished(total, rows, len(ranks), kind)


def _all_reduce(row: Array, *, ranks: Ranks, kind: str) -> Array:
    if _is_sum_in_any_order(row, ranks, kind):
        return _finished(_summed(_widened(row), scatter=False), row, len(ranks), kind)
    shares = jnp.pad(row[0], (0, -row.size % len(ranks))).reshape(len(ranks), -1)
    return _all_gather(_reduce_scatter(shares, ranks=ranks, kind=kind)).reshape(1, -1)[:, : row.size]


def _broadcast(row: Array, *, ranks: Ranks, root: int) -> Array:
    """A sum of the root's bytes and of zeros, since the host platform has no broadcast."""
    if row.dtype.kind == "c":
        return lax.complex(*_broadcast(jnp.stack([row.real, row.imag]), ranks=ranks, root=root))
    own = jnp.where(lax.axis_index(AXIS) == ranks.index(root), row.view(jnp.uint8), 0)
    return _summed(own, scatter=False).view(row.dtype)


def _all_to_all(row: Array, *, ranks: Ranks) -> Array:
    return _swapped(row.reshape(len(ranks), -1)).reshape(1, -1)


RULES: dict[Op, Callable[..., Array]] = {
    collectives.all_reduce: _all_reduce,
    collectives.all_gather: _all_gather,
    collectives.reduce_scatter: _reduce_scatter,
    collectives.broadcast: _broadcast,
    collectives.all_to_all: _all_to_all,
}
RULE_ATTRS = "ranks", "kind", "root"


def has_rule(op: Op, types: Sequence[TensorType], attrs: Attrs) -> bool:
    if not any(x.size for x in types):
        return False
    if op is collectives.all_to_all:  # XLA's has equal shares, between all ranks
        sizes = {x.size for x in (*types, *op.infer(types, attrs))}
        return len(sizes) == 1 and attrs["targets"] == attrs["sources"] == attrs["ranks"]
    # XLA multiplies, divides and orders complex numbers otherwise than NumPy.
    return types[0].dtype.kind != "complex" or attrs.get("kind", "sum") == "sum"
