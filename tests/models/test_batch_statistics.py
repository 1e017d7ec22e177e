"""A normalisation that is told to use the batch's statistics does so in exports and tested programs too."""

import numpy as np
import pytest

from oarlock import paddle
from oarlock.paddle import nn, static

X = np.float32([[0, 10], [2, 14]])
STANDARDIZED = [[-1, -1], [1, 1]]

pytestmark = pytest.mark.parametrize(
    "make",
    [lambda: nn.BatchNorm1D(2, use_global_stats=False), lambda: nn.BatchNorm(2, trainable_statistics=True)],
)


def test_an_export_uses_the_statistics_of_each_batch(make, tmp_path):
    paddle.jit.save(make(), tmp_path / "model", [static.InputSpec([None, 2])])
    model = paddle.jit.load(str(tmp_path / "model"))
    for x in X, X * 3 + 5:
        np.testing.assert_allclose(model(paddle.to_tensor(x)).numpy(), STANDARDIZED, 1e-4)


def test_a_clone_for_testing_uses_the_statistics_of_the_batch(make):
    main, startup = static.Program(), static.Program()
    paddle.enable_static()
    try:
        with static.program_guard(main, startup):
            y = make()(static.data("x", [None, 2]))
    finally:
        paddle.disable_static()
    executor, scope = static.Executor(), static.Scope()
    executor.run(startup, scope=scope)
    (found,) = executor.run(main.clone(for_test=True), {"x": X}, [y], scope=scope)
    np.testing.assert_allclose(found, STANDARDIZED, 1e-4)
