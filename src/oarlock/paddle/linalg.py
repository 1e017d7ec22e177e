"""Linear algebra."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.tensor._decompositions import (
    cholesky,
    eig,
    eigh,
    eigvals,
    eigvalsh,
    householder_product,
    lu,
    lu_unpack,
    ormqr,
    pca_lowrank,
    qr,
    svd,
    svd_lowrank,
    svdvals,
)
from oarlock.paddle.tensor._products import (
    corrcoef,
    cov,
    cross,
    matrix_exp,
    matrix_power,
    matrix_transpose,
    multi_dot,
    vecdot,
)
from oarlock.paddle.tensor._solving import (
    cholesky_inverse,
    cholesky_solve,
    det,
    inverse as inv,
    lstsq,
    lu_solve,
    matrix_rank,
    pinv,
    slogdet,
    solve,
    triangular_solve,
)
from oarlock.paddle.tensor.linalg import cond, matmul, matrix_norm, norm, vector_norm
from oarlock.paddle.tensor.manipulation import diagonal

__all__ = [
    "cholesky", "cholesky_inverse", "cholesky_solve", "cond", "corrcoef", "cov", "cross", "det", "diagonal",
    "eig", "eigh", "eigvals", "eigvalsh", "householder_product", "inv", "lstsq", "lu", "lu_solve",
    "lu_unpack", "matmul", "matrix_exp", "matrix_norm", "matrix_power", "matrix_rank", "matrix_transpose",
    "multi_dot", "norm", "ormqr", "pca_lowrank", "pinv", "qr", "slogdet", "solve", "svd", "svd_lowrank",
    "svdvals", "triangular_solve", "vecdot", "vector_norm",
]  # fmt: skip

__getattr__ = attribute_reader(__name__)
