"""What a program may guard with `try` raises at the call, or in a graph when that runs."""

import math

import numpy as np
import pytest

from oarlock import paddle
from oarlock.paddle import distribution, linalg, static

EYE = np.eye(2, dtype="float32")
SINGULAR, WITH_NAN, SHARES = np.ones_like(EYE), EYE * math.nan, np.float32([0.25, 1])

# For each function, a sound operand and a bad one.
CASES = {
    "cholesky": (linalg.cholesky, EYE, -EYE),
    "inv": (linalg.inv, EYE, SINGULAR),
    "inv-of-nan": (linalg.inv, EYE, WITH_NAN),
    "solve": (lambda x: linalg.solve(x, x[0]), EYE, SINGULAR),
    "matrix_power": (lambda x: linalg.matrix_power(x, -2), EYE, SINGULAR),
    "cond": (lambda x: linalg.cond(x, 1), EYE, SINGULAR),
    "cholesky_inverse": (linalg.cholesky_inverse, EYE, 0 * EYE),
    "svd": (lambda x: linalg.svd(x)[2], EYE, WITH_NAN),
    "pinv": (linalg.pinv, EYE, WITH_NAN),
    "eigvals": (linalg.eigvals, EYE, WITH_NAN),
    "eigh": (lambda x: linalg.eigh(x)[1], EYE, WITH_NAN),
    "cov": (lambda x: linalg.cov(paddle.eye(2), aweights=x), SHARES, 0 * SHARES),
    "multinomial": (paddle.multinomial, SHARES, -SHARES),
    "bernoulli": (paddle.bernoulli, SHARES, 2 * SHARES),
    "gammainc": (lambda x: paddle.gammainc(x, x), SHARES, -SHARES),
    "Chi2": (lambda x: distribution.Chi2(x).mean, SHARES, 0 * SHARES),
    "StudentT": (lambda x: distribution.StudentT(3.0, 0.0, x).variance, SHARES, -SHARES),
    "LKJCholesky": (lambda x: distribution.LKJCholesky(2, x).sample(), SHARES, -SHARES),
    "MultivariateNormal": (lambda x: distribution.MultivariateNormal(x[0], x).variance, EYE, -EYE),
}


@pytest.mark.filterwarnings("ignore::oarlock.runtime.execute.fallback.FallbackWarning")
@pytest.mark.parametrize("device", ["cpu", "xpu"])
@pytest.mark.parametrize("name", CASES)
def test_it_raises_at_the_call_and_leaves_nothing_behind(name, device):
    function, sound, bad = CASES[name]
    with paddle.device.device_guard(device):
        with pytest.raises(RuntimeError if name == "eigh" else ValueError):
            function(paddle.to_tensor(bad))
        assert np.isfinite(function(paddle.to_tensor(sound)).numpy()).all()


@pytest.mark.parametrize("name", CASES)
def test_a_program_raises_when_it_runs(name):
    function, sound, bad = CASES[name]
    paddle.enable_static()
    try:
        with static.program_guard(static.Program(), static.Program()):
            result, executor = function(static.data("x", sound.shape)), static.Executor()
            with pytest.raises(ValueError):
                executor.run(feed={"x": bad}, fetch_list=[result])
            assert np.isfinite(executor.run(feed={"x": sound}, fetch_list=[result])[0]).all()
    finally:
        paddle.disable_static()


@pytest.mark.parametrize("name", ["cholesky", "inv", "svd", "eigvals"])
def test_the_message_says_which_matrix_of_a_batch(name):
    function, sound, bad = CASES[name]
    with pytest.raises(ValueError, match="matrix 1 "):
        function(paddle.to_tensor(np.stack([sound, bad, sound])))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda x: paddle.index_fill(x.numpy(), paddle.to_tensor([0]), 0, 1),
            "x must be a Tensor, not ndarray",
        ),
        (lambda x: paddle.abs(x, out=x.numpy()), "out must be a Tensor, not ndarray"),
        (lambda x: paddle.nn.functional.pad(x, [1, 1], data_format="NCHW"), "'NCHW' does not go with shape"),
        (paddle.nn.Pad1D([1] * 4, data_format="NCHW"), "'NCHW' does not go with"),
        (lambda x: paddle.optimizer.NAdam(-1, parameters=[x]), "learning_rate must not be negative"),
    ],
)
def test_a_wrong_argument_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(paddle.ones([1, 2, 3]))
