"""Linear algebra and Fourier transforms."""

from __future__ import annotations

from typing import Any

from oarlock import paddle
from oarlock.paddle import fft, linalg, signal
from oarlock.paddle._opset.schema import f32, i32, i64, i64s, number, operator
from oarlock.paddle._tensor import Tensor


def _without_attributes(function: Any, *names: str) -> None:
    operator(*names, named=False)(lambda *operands: function(*operands))


for _name in ("det", "slogdet", "svdvals", "eig", "eigvals", "multi_dot", "solve"):
    _without_attributes(getattr(linalg, _name), _name)
_without_attributes(paddle.inverse, "inverse")
_without_attributes(paddle.kron, "kron")
_without_attributes(paddle.mv, "mv")


@operator()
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


@operator()
def dist(x: Tensor, y: Tensor, *, p: f32 = 2.0) -> Any:
    return paddle.dist(x, y, p)


@operator()
def cross(x: Tensor, y: Tensor, *, axis: i32 = 9) -> Any:
    return paddle.cross(x, y, axis)


@operator()
def trace(x: Tensor, *, offset: i32 = 0, axis1: i32 = 0, axis2: i32 = 1) -> Any:
    return paddle.trace(x, offset, axis1, axis2)


@operator()
def baddbmm(start: Tensor, x: Tensor, y: Tensor, *, beta: f32 = 1.0, alpha: f32 = 1.0) -> Any:
    return paddle.baddbmm(start, x, y, beta, alpha)


@operator()
def fft_c2c(x: Tensor, *, axes: i64s, normalization: str, forward: bool) -> Any:
    return (fft.fftn if forward else fft.ifftn)(x, None, axes, normalization)


@operator()
def fft_r2c(
    x: Tensor, *, axes: i64s, normalization: str = "backward", forward: bool = True, onesided: bool = True
) -> Any:
    if not onesided:
        return fft_c2c(x, axes=axes, normalization=normalization, forward=forward)
    return (fft.rfftn if forward else fft.ihfftn)(x, None, axes, normalization)


@operator()
def fft_c2r(
    x: Tensor, *, axes: i64s, normalization: str, forward: bool = False, last_dim_size: i64 = 0
) -> Any:
    lengths = [*(x._shape[axis] for axis in axes[:-1]), last_dim_size] if last_dim_size else None
    return (fft.hfftn if forward else fft.irfftn)(x, lengths, axes, normalization)


@operator()
def frame(x: Tensor, *, frame_length: i32, hop_length: i32, axis: i32 = -1) -> Any:
    return signal.frame(x, frame_length, hop_length, axis)


@operator()
def overlap_add(x: Tensor, *, hop_length: i32, axis: i32 = -1) -> Any:
    return signal.overlap_add(x, hop_length, axis)


@operator()
def stft(
    x: Tensor, window: Tensor, *, n_fft: i32, hop_length: i32, normalized: bool = False, onesided: bool = True
) -> Any:
    return signal.stft(x, n_fft, hop_length, None, window, False, normalized=normalized, onesided=onesided)
