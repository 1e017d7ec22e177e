import numpy as np
import pytest

import oarlock
from oarlock import paddle

pytestmark = pytest.mark.usefixtures("always_compile")


def last_kernel(function, *shapes):
    """`function` takes a product and parameters of those shapes, and must agree with NumPy."""
    random = np.random.default_rng(0)
    x, *arrays = (random.normal(size=shape).astype("float32") for shape in [(9, 20), (20, 32), *shapes])
    parameters = [paddle.create_parameter(array.shape, "float32") for array in arrays]
    for parameter, array in zip(parameters, arrays):
        parameter.set_value(array)
        parameter.numpy()
    with paddle.no_grad(), oarlock.observe() as seen:
        found = function(paddle.to_tensor(x) @ parameters[0], *parameters[1:]).numpy()
    np.testing.assert_allclose(found, function(np.float64(x) @ arrays[0], *arrays[1:]), 1e-4, 1e-4)
    after = seen.compilations[-1].kernels.partition("= product(")[2]
    return [op for op in ("add", "subtract", "multiply", "fma") for _ in range(after.count(f"= {op}("))]


def test_biases_and_scales_after_a_product_become_one_multiply_add():
    assert last_kernel(lambda y, a, b, c, d: (c * (y + a) - b) * d + a, (32,), (32,), (1,), (32,)) == ["fma"]


def test_two_biases_become_one():
    assert last_kernel(lambda y, a, b: y - a - b, (32,), (32,)) == ["add"]


def test_a_product_that_is_subtracted_keeps_its_sign():
    assert last_kernel(lambda y, a, b: (a - y) * b + a, (32,), (32,)) == ["subtract", "fma"]


def test_numbers_are_not_folded():
    """Programs compare such results exactly, as when a sum of nine ones is divided by nine."""
    assert last_kernel(lambda y: y * (1 / 9) - 1) == ["subtract", "multiply"]


def test_coefficients_along_different_axes_stay_apart():
    assert last_kernel(lambda y, a, b: (y + a) * b, (32,), (9, 1)) == ["add", "multiply"]
