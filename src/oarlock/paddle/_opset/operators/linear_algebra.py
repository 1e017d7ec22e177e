"""Linear algebra and Fourier transforms: how they are written to model files, and read from them."""

from __future__ import annotations

from typing import Any

from oarlock import paddle
from oarlock.graph import OPS, Shape, TensorType, Value
from oarlock.graph.dtypes import bool_, int32
from oarlock.ops import decompositions, fourier, solving
from oarlock.ops.matrices import batch_of
from oarlock.ops.movement import expand, filled
from oarlock.paddle import fft, linalg, signal
from oarlock.paddle._opset.emitting import emit, emit_all
from oarlock.paddle._opset.schema import f32, i32, i64, i64s, number, operator
from oarlock.paddle._opset.writing_rules import RULES
from oarlock.paddle._tensor import Tensor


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


RULES |= {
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
}


def _without_attributes(function: Any, *spellings: str) -> None:
    operator(*spellings, named=False)(lambda *operands: function(*operands))


for _name in ("det", "slogdet", "svdvals", "eig", "eigvals", "multi_dot", "solve"):
    _without_attributes(getattr(linalg, _name), _name)
_without_attributes(paddle.inverse, "inverse", "inverse(Input) -> Output")
_without_attributes(paddle.kron, "kron", "kron(X, Y)")
_without_attributes(paddle.mv, "mv", "mv(X, Vec)")


@operator("cholesky(X)")
def cholesky(x: Tensor, *, upper: bool = False) -> Any:
    return linalg.cholesky(x, upper)


@operator()
def cholesky_solve(x: Tensor, y: Tensor, *, upper: bool = False) -> Any:
    return linalg.cholesky_solve(x, y, upper)


@operator()
def triangular_solve(
    x: Tensor, y: Tensor, *, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> Any:
    return linalg.triangular_solve(x, y, upper, transpose, unitriangular)


@operator()
def qr(x: Tensor, *, mode: str = "reduced") -> Any:
    return linalg.qr(x, "reduced" if mode == "r" else mode)


@operator()
def svd(x: Tensor, *, full_matrices: bool = False) -> Any:
    return linalg.svd(x, full_matrices)


@operator()
def eigh(x: Tensor, *, UPLO: str = "L") -> Any:
    return linalg.eigh(x, UPLO)


@operator()
def eigvalsh(x: Tensor, *, uplo: str = "L") -> Any:
    return linalg.eigh(x, uplo)


@operator()
def lu(x: Tensor, *, pivot: bool = True) -> Any:
    return linalg.lu(x, pivot, True)


@operator()
def lu_unpack(x: Tensor, y: Tensor, *, unpack_ludata: bool = True, unpack_pivots: bool = True) -> Any:
    return linalg.lu_unpack(x, y, unpack_ludata, unpack_pivots)


@operator()
def lu_solve(b: Tensor, factors: Tensor, pivots: Tensor, *, trans: str = "N") -> Any:
    return linalg.lu_solve(b, factors, pivots, trans)


@operator()
def matrix_power(x: Tensor, *, n: i32) -> Any:
    return linalg.matrix_power(x, n)


@operator()
def matrix_rank(x: Tensor, *, tol: f32, use_default_tol: bool = True, hermitian: bool = False) -> Any:
    return linalg.matrix_rank(x, None if use_default_tol else tol, hermitian)


@operator()
def matrix_rank_tol(x: Tensor, tol: Tensor, *, use_default_tol: bool = True, hermitian: bool = False) -> Any:
    return linalg.matrix_rank(x, None if use_default_tol else tol, hermitian)


@operator()
def matrix_rank_atol_rtol(x: Tensor, atol: Tensor, rtol: Tensor | None, *, hermitian: bool = False) -> Any:
    return linalg.matrix_rank(x, None, hermitian, atol, rtol)


@operator()
def lstsq(x: Tensor, y: Tensor, rcond: Any, *, driver: str = "gelsy") -> Any:
    return linalg.lstsq(x, y, number(rcond), driver)


@operator()
def frobenius_norm(x: Tensor, axes: Any, *, keep_dim: bool = False, reduce_all: bool = False) -> Any:
    return linalg.vector_norm(x, 2, None if reduce_all else axes, keep_dim)


@operator("dist(X, Y)")
def dist(x: Tensor, y: Tensor, *, p: f32 = 2.0) -> Any:
    return paddle.dist(x, y, p)


@operator("cross(X, Y, axis=dim)")
def cross(x: Tensor, y: Tensor, *, axis: i32 = 9) -> Any:
    return paddle.cross(x, y, axis)


@operator("trace(Input)")
def trace(x: Tensor, *, offset: i32 = 0, axis1: i32 = 0, axis2: i32 = 1) -> Any:
    return paddle.trace(x, offset, axis1, axis2)


@operator()
def baddbmm(start: Tensor, x: Tensor, y: Tensor, *, beta: f32 = 1.0, alpha: f32 = 1.0) -> Any:
    return paddle.baddbmm(start, x, y, beta, alpha)


@operator("fft_c2c(X)")
def fft_c2c(x: Tensor, *, axes: i64s, normalization: str, forward: bool) -> Any:
    return (fft.fftn if forward else fft.ifftn)(x, None, axes, normalization)


@operator("fft_r2c(X)")
def fft_r2c(
    x: Tensor, *, axes: i64s, normalization: str = "backward", forward: bool = True, onesided: bool = True
) -> Any:
    if not onesided:
        return fft_c2c(x, axes=axes, normalization=normalization, forward=forward)
    return (fft.rfftn if forward else fft.ihfftn)(x, None, axes, normalization)


@operator("fft_c2r(X)")
def fft_c2r(
    x: Tensor, *, axes: i64s, normalization: str, forward: bool = False, last_dim_size: i64 = 0
) -> Any:
    lengths = [*(x._shape[axis] for axis in axes[:-1]), last_dim_size] if last_dim_size else None
    return (fft.hfftn if forward else fft.irfftn)(x, lengths, axes, normalization)


@operator("frame(X)")
def frame(x: Tensor, *, frame_length: i32, hop_length: i32, axis: i32 = -1) -> Any:
    return signal.frame(x, frame_length, hop_length, axis)


@operator("overlap_add(X)")
def overlap_add(x: Tensor, *, hop_length: i32, axis: i32 = -1) -> Any:
    return signal.overlap_add(x, hop_length, axis)
