"""Where the special functions are exact, or right though Paddle is not."""

import numpy as np
import pytest
from scipy import special

from oarlock import paddle


def leaf(elements, dtype="float32"):
    return paddle.to_tensor(elements, dtype, stop_gradient=False)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_frexp_and_ldexp_are_exact_over_the_whole_range(dtype, always_compile):
    info = np.finfo(dtype)
    powers = np.ldexp(np.ones((), dtype), np.arange(info.minexp - info.nmant, info.maxexp))
    x = np.concatenate([powers, -np.nextafter(powers, 0), [info.max, np.inf, np.nan]], dtype=dtype)
    mantissa, exponent = paddle.frexp(paddle.to_tensor(x))
    np.testing.assert_array_equal([mantissa.numpy(), exponent.numpy()], np.frexp(x))
    np.testing.assert_array_equal(paddle.ldexp(mantissa, exponent).numpy(), x)


def test_hypot_neither_overflows_nor_underflows():
    x, y = np.float32([[5, 3e30, 3e-30, np.inf], [12, 4e30, 4e-30, 1]])
    np.testing.assert_allclose(paddle.hypot(leaf(x), leaf(y)).numpy(), np.hypot(x, y), 2e-7)


def test_logaddexp_of_infinities_has_a_value_and_a_gradient():
    x, y = leaf([-np.inf, np.inf, -np.inf]), leaf([-np.inf, np.inf, 1])
    total = paddle.logaddexp(x, y)
    total.backward()
    assert total.tolist() == [-np.inf, np.inf, 1]
    assert (x.grad + y.grad).tolist() == [1, 1, 1]


def test_gammainc_has_a_gradient_in_its_shape():
    a, x = np.array([0.01, 1, 7, 1e4]), np.array([0.5, 2, 3, 1.01e4])
    shape, step = leaf(a, "float64"), 1e-6 * np.minimum(a, np.sqrt(a))
    paddle.gammainc(shape, paddle.to_tensor(x)).backward()
    slope = (special.gammainc(a + step, x) - special.gammainc(a - step, x)) / (2 * step)
    np.testing.assert_allclose(shape.grad.numpy(), slope, 1e-6)


def test_values_outside_a_domain_are_nan():
    assert paddle.erfinv(leaf([1.5, -2])).isnan().all()
    assert paddle.sinc(leaf([np.nan, np.inf])).isnan().all()


def test_gcd_is_exported_as_a_loop(tmp_path):
    specs = [paddle.static.InputSpec([None], "int64")] * 2
    paddle.jit.save(paddle.jit.to_static(lambda x, y: paddle.gcd(x, y), specs), f"{tmp_path}/m")
    x, y = np.array([[832040, 0, -12], [514229, 5, 18]])
    assert paddle.jit.load(f"{tmp_path}/m")(x, y).tolist() == [1, 5, 6]
