"""Linear algebra. Where a factor's signs are free, only what is fixed is compared."""

import numpy as np
from scipy import linalg

from .kit import case, normal

tall, wide, column = normal(4, 3), normal(3, 5), normal(3, 2)
square = normal(3, 3) + 3 * np.eye(3, dtype="float32")
symmetric, upper = square @ square.T, np.triu(square)

case("determinant", {"Input": square}, np.linalg.det(square))
case("slogdeterminant", {"Input": -square}, np.array(np.linalg.slogdet(-square)))
case("solve", {"X": square, "Y": column}, np.linalg.solve(square, column))
case("cholesky_solve", {"X": column, "Y": upper}, np.linalg.solve(upper.T @ upper, column), upper=True)
case("triangular_solve", {"X": square, "Y": column}, np.linalg.solve(upper.T, column), transpose=True)
case("matrix_power", square, np.linalg.inv(square @ square), n=-2)
case("multi_dot", {"X": [("a", tall), ("b", square), ("c", wide)]}, tall @ square @ wide)
case("frobenius_norm", tall, np.linalg.norm(tall, axis=1, keepdims=True), dim=[1], keep_dim=True)
case("svd", tall, {"S": linalg.svdvals(tall)})
case("svdvals", {"x": wide}, {"s": linalg.svdvals(wide)})
case("qr", tall, dict(zip("QR", np.linalg.qr(tall))))
case("eigh", np.triu(symmetric), {"Eigenvalues": np.linalg.eigvalsh(symmetric)}, UPLO="U")
case("eigvalsh", np.triu(symmetric), {"Eigenvalues": np.linalg.eigvalsh(symmetric)}, UPLO="U")
case("eig", upper, {"Eigenvalues": upper.diagonal()})
case("eigvals", upper, upper.diagonal()[::-1])

packed, pivots = linalg.lu_factor(square[::-1])
case("lu", square[::-1].copy(), {"Out": packed, "Pivots": pivots + 1})
case("lu_unpack", {"X": packed, "Pivots": pivots + 1}, dict(zip(("Pmat", "L", "U"), linalg.lu(square[::-1]))))

graded = np.diag(np.float32([4, 2, 0.5]))
case("matrix_rank", graded, np.array(3))
case("matrix_rank", graded, np.array(2), tol=1.0, use_default_tol=False)
case("matrix_rank", {"X": graded, "TolTensor": np.float32(3)}, np.array(1), use_default_tol=False)
limits = {"x": graded, "atol": np.float32(0.1), "rtol": np.float32(0.25)}
case("matrix_rank_atol_rtol", limits, {"out": np.array(2)})

sound, window = normal(2, 10), normal(4)
frames = np.stack([sound[:, n : n + 4] * window for n in (0, 3, 6)], 2)
settings = {"n_fft": 4, "hop_length": 3, "normalized": True, "onesided": True}
case("stft", {"X": sound, "Window": window}, np.fft.rfft(frames, axis=1) / 2, **settings)

batches = {"Input": normal(2, 3, 4), "W": normal(2, 4, 5), "Bias": normal(2, 5)}
case("batch_fc", batches, batches["Input"] @ batches["W"] + batches["Bias"][:, None], gone=True)
squared = (tall @ wide) ** 2 - tall**2 @ wide**2
case("fusion_squared_mat_sub", {"X": tall, "Y": wide}, squared / 2, scalar=0.5)
biases = [("first", normal(1, 3)), ("second", normal(1, 5))]
inner = (tall @ square + biases[0][1]).clip(0)
layers = {"X": tall, "W": [("a", square), ("b", wide)], "Bias": biases}
case(
    "fusion_repeated_fc_relu",
    layers,
    {"Out": (inner @ wide + biases[1][1]).clip(0), "ReluOut": [("r", inner)]},
)
case("determinant", {"Input": graded.astype("float16")}, np.float16(4), gone=True)
