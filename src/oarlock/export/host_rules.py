"""Export rules for linear algebra, Fourier transforms, special functions and the other host operators."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from oarlock.export import detection_rules
from oarlock.export.emitting import emit, emit_all, serials
from oarlock.graph import OPS, Op, Shape, TensorType, Value, sizes
from oarlock.graph.dtypes import bool_, int32
from oarlock.ops import alignment, decompositions, fourier, indexing, random, solving, special
from oarlock.ops.creation import positions
from oarlock.ops.elementwise import to, where
from oarlock.ops.matrices import batch_of
from oarlock.ops.movement import along, expand, filled, reshape
from oarlock.ops.normalization import log_softmax, softmax
from oarlock.ops.reduction import mean, sum_


def _never_failed(result: Value, x: Value) -> list[Value]:
    """Paddle's operator raises the error by itself."""
    return [result, filled(False, bool_, x.shape[:-2])]


def _write_solve(out: TensorType, a: Value, b: Value) -> Any:
    """With equal ranks, Paddle cannot take `b` for a batch of vectors."""
    matrices = expand(a, shape=(*out.shape[:-2], *a.shape[-2:]))
    return _never_failed(emit("solve", out, matrices, expand(b, shape=out.shape)), a)


def _write_factors(kind: str, x: Value, attrs: dict[str, Any], **written: Any) -> Any:
    return emit_all(kind, OPS[kind].infer([x.type], attrs), x, **written)


def _write_lu(out: TensorType, x: Value) -> Any:
    return emit_all("lu", [*solving.lu.infer([x.type], {}), batch_of(x.type, dtype=int32)], x)[:2]


def _write_permutation(out: TensorType, factors: Value, pivots: Value) -> Any:
    (rows, columns), count = factors.shape[-2:], pivots.shape[-1]
    types = [out, batch_of(out, rows, count), batch_of(out, count, columns)]
    return emit("lu_unpack", types, factors, pivots)


def _write_fft(out: TensorType, x: Value, *, axes: Any, inverse: bool) -> Any:
    unscaled = "forward" if inverse else "backward"
    return emit("fft_c2c", out, x, axes=axes, normalization=unscaled, forward=not inverse)


def _write_irfft(out: TensorType, x: Value, *, axis: int, shape: Shape) -> Any:
    length = shape[axis]
    if not isinstance(length, int):
        if not isinstance(spare := length - 2 * (x.shape[axis] - 1), int) or spare:
            raise NotImplementedError("irfft: a model file cannot hold a length that varies and may be odd")
        length = 0
    return emit("fft_c2r", out, x, axes=(axis,), normalization="forward", last_dim_size=length)


def _both(kind: str, loss: TensorType, scores: Value, *targets: Value, **attrs: Any) -> list[Value]:
    """The loss, and its gradient."""
    return emit_all(kind, (loss, scores.type), scores, *targets, **attrs)


def _write_ctc(
    out: TensorType, scores: Value, labels: Value, steps: Value, counts: Value, *, blank: int
) -> Any:
    """The file's operator normalises the scores, which has to be undone."""
    column = TensorType(out.dtype, (*out.shape, 1))
    loss, slopes = _both("warpctc", column, scores, to(labels, int32), steps, counts, blank=blank)
    inside = positions(scores, 0) < along(steps, 1, 3)
    offsets = where(inside, mean(scores - log_softmax(scores, axis=2), axis=(2,), keepdim=True), 0)
    loss = reshape(loss, shape=out.shape) - sum_(offsets, axis=(0, 2), keepdim=False)
    return [loss, where(inside, slopes - softmax(scores, axis=2), 0)]


def _write_transducer(out: TensorType, scores: Value, *lengths: Value, fastemit: float) -> Any:
    labels = filled(1, int32, (scores.shape[0], scores.shape[2] - 1))
    return _both("warprnnt", out, scores, labels, *(to(x, int32) for x in lengths), fastemit_lambda=fastemit)


def _write_draw(kind: str, out: TensorType, *operands: Value) -> Value:
    """The file's operation takes no key, so a serial number keeps two draws from being merged."""
    return emit(kind, out, *(expand(x, shape=out.shape) for x in operands), _serial=next(serials))


def _write_incomplete_gamma(out: TensorType, a: Value, x: Value, *, upper: bool) -> Value:
    above = emit("gammaincc", out, expand(a, shape=out.shape), expand(x, shape=out.shape))
    return above if upper else 1 - above


def _write_reduce_at(out: TensorType, x: Value, index: Value, values: Value, *, reduce: str) -> Value:
    if sizes.surely_equal(index.type.size, 0):
        return x
    return emit("put_along_axis", out, x, index, values, axis=0, reduce=reduce)


RULES: dict[Op, Callable[..., Any]] = {
    **detection_rules.RULES,
    solving.solve: _write_solve,
    solving.triangular_solve: lambda out, a, b, **attrs: emit("triangular_solve", out, a, b, **attrs),
    solving.cholesky: lambda out, x: _never_failed(emit("cholesky", out, x), x),
    solving.lu: _write_lu,
    solving.lu_permutation: _write_permutation,
    solving.det: lambda out, x: emit("det", out, x),
    decompositions.qr: lambda out, x, **attrs: _write_factors(
        "qr", x, attrs, mode="complete" if attrs["complete"] else "reduced"
    ),
    decompositions.svd: lambda out, x, **attrs: _write_factors("svd", x, attrs, **attrs),
    decompositions.eigh: lambda out, x, **attrs: _write_factors("eigh", x, attrs, UPLO="LU"[attrs["upper"]]),
    decompositions.eig: lambda out, x: _write_factors("eig", x, {}),
    fourier.fft: _write_fft,
    fourier.rfft: lambda out, x, axis: emit("fft_r2c", out, x, axes=(axis,)),
    fourier.irfft: _write_irfft,
    alignment.ctc: _write_ctc,
    alignment.transducer: _write_transducer,
    indexing.reduce_at: _write_reduce_at,
    random.poisson: lambda out, rate, *key: _write_draw("poisson", out, rate),
    random.standard_gamma: lambda out, shape, *key: _write_draw("standard_gamma", out, shape),
    random.binomial: lambda out, p, count, *key: _write_draw("binomial", out, to(count, p.dtype), p),
    special.polygamma: lambda out, x, n: emit("polygamma", out, x, n=n) if n else emit("digamma", out, x),
    special.incomplete_gamma: _write_incomplete_gamma,
}
for _name in ("lgamma", "erfinv", "i0", "i0e", "i1", "i1e", "copysign", "nextafter"):
    RULES[OPS[_name]] = functools.partial(emit, _name)
