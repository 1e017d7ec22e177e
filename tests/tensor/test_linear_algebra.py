"""What a comparison with Paddle cannot show: where it is wrong or fails, errors, and unknown sizes."""

import numpy as np
import pytest
import scipy.linalg

from oarlock import paddle
from oarlock.paddle import fft, linalg, signal
from oarlock.paddle.static import InputSpec


@pytest.fixture
def uncompiled():
    """Finite differences repeat a graph, which the CPU would then compile."""
    with paddle.device.device_guard("reference"):
        yield


def drawn(*shape, dtype="float64", seed=0):
    real, imag = np.random.default_rng(seed).uniform(-1, 1, (2, *shape))
    return (real + 1j * imag if "complex" in dtype else real).astype(dtype)


def tensor(array):
    return paddle.to_tensor(array, stop_gradient=False)


def loss_of(results):
    total = 0
    for y in results if isinstance(results, tuple) else (results,):
        total = total + (y * paddle.to_tensor(drawn(*y.shape, dtype=y.dtype.name, seed=1))).real().sum()
    return total


def gradient_of(function, array):
    x = tensor(array)
    return paddle.grad(loss_of(function(x)), x)[0].numpy()


def assert_like_finite_differences(function, array):
    step = 1e-6 * drawn(*array.shape, dtype=array.dtype.name, seed=2)
    ahead, behind = (loss_of(function(tensor(array + by))).item() for by in (step, -step))
    assert np.vdot(gradient_of(function, array), step).real == pytest.approx((ahead - behind) / 2, 1e-5)


def ones_for(a):
    return paddle.ones([3, 2], a.dtype)


def sizes(results):
    return tuple(y.abs() for y in results)


LOWER, BELOW = np.tri(3, dtype=bool), np.tri(3, k=-1, dtype=bool)
PARTIAL_READERS = {
    "triangular_solve": (lambda a: linalg.triangular_solve(a, ones_for(a)), LOWER.T),
    "transposed": (lambda a: linalg.triangular_solve(a, ones_for(a), False, True), LOWER),
    "unitriangular": (lambda a: linalg.triangular_solve(a, ones_for(a), False, False, True), BELOW),
    "cholesky": (linalg.cholesky, LOWER),
    "upper cholesky": (lambda a: linalg.cholesky(a, True), LOWER.T),
    "cholesky_solve": (lambda a: linalg.cholesky_solve(ones_for(a), a), LOWER),
    "cholesky_inverse": (lambda a: linalg.cholesky_inverse(a, True), LOWER.T),
    "eigh": (lambda a: sizes(linalg.eigh(a)), LOWER),
    "eigvalsh": (lambda a: linalg.eigvalsh(a, "U"), LOWER.T),
    "pinv": (lambda a: linalg.pinv(a, hermitian=True), LOWER),
    "householder_product": (lambda a: linalg.householder_product(a, paddle.ones([3], a.dtype) / 2), BELOW),
}


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("name", PARTIAL_READERS)
def test_just_the_entries_that_are_read_get_a_gradient(name, dtype, uncompiled):
    function, read = PARTIAL_READERS[name]
    array = drawn(3, 3, dtype=dtype) + np.diag([3, 4, 5])
    np.testing.assert_array_equal(gradient_of(function, array) != 0, read)
    assert_like_finite_differences(function, array)
    assert loss_of(function(tensor(np.where(read, array, np.nan)))).item() == pytest.approx(
        loss_of(function(tensor(array))).item()
    )


def projector(columns):
    return columns @ columns.mT.conj()


DIFFERENTIABLE = {
    "svd": lambda a: (lambda u, s, vh: (s, u[..., :1] @ vh[..., :1, :]))(*linalg.svd(a[..., :2])),
    "null space": lambda a: projector(linalg.svd(a[..., :1], True)[0][..., 1:]),
    "complement": lambda a: projector(linalg.qr(a[..., :1], "complete")[0][..., 1:]),
    "eig": lambda a: sizes(linalg.eig(a)),
    "slogdet": linalg.slogdet,
    "lstsq": lambda a: linalg.lstsq(a[..., :2], a[..., 2:], driver="gels")[:2],
    "lu_solve": lambda a: linalg.lu_solve(ones_for(a), *linalg.lu(a), "C"),
    "matrix_exp": lambda a: linalg.matrix_exp(a * 4),
    "sgn": paddle.sgn,
}


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_a_complex_gradient_matches_finite_differences(name, uncompiled):
    assert_like_finite_differences(DIFFERENTIABLE[name], drawn(2, 3, 3, dtype="complex128"))


def test_a_complex_gradient_has_a_gradient(uncompiled):
    def slope(x):
        return paddle.grad(loss_of(linalg.svdvals(fft.fft(x.sin())).prod()), x, create_graph=True)[0]

    assert_like_finite_differences(slope, drawn(2, 3, dtype="complex128"))


def test_a_complex_gradient_is_conjugated_once_inside_a_branch():
    array = drawn(3, dtype="complex128")
    paddle.enable_static()
    try:
        with paddle.static.program_guard(program := paddle.static.Program()):
            x = paddle.static.data("x", [3], "complex128")
            x.stop_gradient = False
            y = paddle.static.nn.cond(x.abs().sum() > 0, lambda: x * x * 1j, lambda: x + 0)
            fetched = paddle.static.gradients(loss_of(y), x)
        (found,) = paddle.static.Executor().run(program, {"x": array}, fetched)
    finally:
        paddle.disable_static()
    np.testing.assert_allclose(found, gradient_of(lambda x: x * x * 1j, array))


def test_the_determinant_of_a_singular_matrix_has_its_cofactors_for_gradient():
    x = tensor(np.array([[[1.0, 2], [2, 4]], [[0, 0], [0, 0]], [[0, 1], [0, 0]]]))
    cofactors = [[[4, -2], [-2, 1]], [[0, 0], [0, 0]], [[0, 0], [-1, 0]]]
    np.testing.assert_allclose(paddle.grad(linalg.det(x).sum(), x)[0].numpy(), cofactors, atol=1e-12)


def test_repeated_values_whose_vectors_are_unused_leave_the_gradient_finite(uncompiled):
    for top in (lambda a: linalg.eigh(a)[1][:, -1], lambda a: linalg.svd(a)[0][:, 0]):
        assert_like_finite_differences(
            lambda a, top=top: projector(top(a).unsqueeze(1)), np.diag([1.0, 1, 3])
        )


def test_results_that_paddle_gets_wrong_or_refuses():
    a, b = drawn(3, 3, dtype="complex128"), drawn(3, 2, dtype="complex128")
    (packed, tau), _ = scipy.linalg.qr(b, mode="raw")
    pairs = [
        (linalg.lu_solve(tensor(b), *linalg.lu(tensor(a)), "C"), np.linalg.solve(a.conj().T, b)),
        (linalg.ormqr(tensor(packed), tensor(tau), tensor(a)), scipy.linalg.qr(b)[0] @ a),
        (linalg.matrix_exp(tensor(a * 30)), scipy.linalg.expm(a * 30)),
        (tensor(np.array([complex(np.nan, np.inf)])).nan_to_num(1, 2), [1 + 2j]),
        (linalg.cov(tensor(b)), np.cov(b)),
        (linalg.pinv(tensor(b)), np.linalg.pinv(b)),
        (fft.fftshift(tensor(b), [0, -1]), np.fft.fftshift(b)),
        (fft.ifftshift(tensor(b), 0), np.fft.ifftshift(b, 0)),
        (paddle.einsum("iij,jk->ik", tensor(a[:, None] * a), tensor(b)), a * a @ b),
        (signal.istft(signal.stft(tensor(a.real.ravel()), 5, 2), 5, 2), a.real.ravel()),
    ]
    for found, wanted in pairs:
        np.testing.assert_allclose(found.numpy(), wanted, 1e-9, 1e-12)


def test_a_norm_of_halves_overflows_no_sooner_than_its_result():
    found = paddle.full([4], 300, "float16").norm()
    assert (found.dtype, found.item()) == (paddle.float16, 600)


def test_einsum_never_makes_a_large_product_that_it_can_avoid():
    tall = paddle.ones([200_000, 1])  # from left to right, the first product would take 160 GB
    found = paddle.einsum("ia,ja,jb->ib", tall, tall, tall)
    assert found[0].item() == linalg.multi_dot([tall, tall.T, tall])[0].item() == 200_000


class Spectral(paddle.nn.Layer):
    def forward(self, wave, a):
        restored = signal.istft(signal.stft(wave, 8) * 2j, 8)
        filtered = fft.irfft(fft.rfft(wave)[:, :3])
        return restored, filtered, linalg.solve(a, linalg.qr(a)[1]), linalg.slogdet(a), linalg.pinv(a)


def test_a_model_with_unknown_sizes_is_exported(tmp_path):
    specs = [InputSpec([None, None]), InputSpec([None, 3, 3])]
    paddle.jit.save(Spectral(), str(tmp_path / "model"), specs)
    inputs = [paddle.to_tensor(drawn(*shape, dtype="float32")) for shape in [(2, 20), (2, 3, 3)]]
    for found, wanted in zip(
        paddle.jit.load(str(tmp_path / "model"))(*inputs), Spectral()(*inputs), strict=True
    ):
        np.testing.assert_allclose(found.numpy(), wanted.numpy(), 1e-4, 1e-5)
