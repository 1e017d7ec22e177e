"""The optimizers through `minimize`, in plain and in compiled programs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from oarlock import paddle
from oarlock.paddle import optimizer, static

START, SLOPES = np.float32([1, -2, 0.5]), np.float32([[3, -1, 0.25], [0.1, 2, -4]])


def weight():
    return paddle.create_parameter([3], "float32", default_initializer=paddle.nn.initializer.Assign(START))


def training(make):
    def body():
        make().minimize(loss := (weight() * static.data("x", [3])).sum())
        return [loss]

    return body


@pytest.mark.parametrize("name", ["Adamax", "Adagrad", "RMSProp", "Adadelta", "Lamb"])
def test_programs_step_as_eager_code_does(name, built, place):
    x = weight()
    eager = getattr(optimizer, name)(0.1, parameters=[x])
    for slope in SLOPES:
        (x * paddle.to_tensor(slope)).sum().backward()
        eager.step()
        eager.clear_gradients()
    wanted = x.numpy() - START
    plain, compiled = (built(training(lambda: getattr(optimizer, name)(0.1)), place) for _ in range(2))
    for slope in SLOPES:
        plain.plain(x=slope)
        compiled.run(x=slope)
    assert_allclose([plain.stored()[0] - START, compiled.weights()[0] - START], [wanted] * 2, 1e-3)


def test_lamb_without_bias_correction(built, place):
    model = built(training(lambda: optimizer.Lamb(0.1, 0.5)), place, use_no_bias_optimizer=True)
    model.run(x=SLOPES[0])
    direction = 0.1 * SLOPES[0] / (np.sqrt(0.001) * abs(SLOPES[0]) + 1e-6) + 0.5 * START
    wanted = START - 0.1 * direction * np.linalg.norm(START) / np.linalg.norm(direction)
    assert_allclose(model.weights()[0], wanted, 1e-5)
