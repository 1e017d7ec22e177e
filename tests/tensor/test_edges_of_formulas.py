"""Functions that are formulas in others keep exact cases exact, and need no float64 for it."""

import numpy as np
import pytest

from oarlock import paddle

F = paddle.nn.functional


@pytest.mark.parametrize("device", ["cpu", "ipu"])
@pytest.mark.parametrize(
    ("name", "base", "span"), [("log2", 2, range(-149, 128)), ("log10", 10, range(-37, 39))]
)
def test_logarithms_are_whole_at_powers_and_accurate_between(name, base, span, device, always_compile):
    between = np.exp(np.random.default_rng(0).normal(size=(3, 300)) * [[1e-3], [1], [20]]).ravel()
    x = np.float32([*(float(base) ** n for n in span), *between, 0, -1, np.inf, np.nan])
    found = getattr(paddle, name)(paddle.to_tensor(x, place=device)).numpy()
    assert found[: len(span)].tolist() == list(span)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(found, getattr(np, name)(x.astype("float64")), rtol=5e-7)


def test_log10_is_whole_at_powers_in_float64_and_has_its_gradient():
    x = paddle.to_tensor([1e3, 1e15, 0.3], "float64", stop_gradient=False)
    y = x.log10()
    y.sum().backward()
    assert y.tolist()[:2] == [3, 15]
    np.testing.assert_allclose(x.grad.numpy(), 1 / (x.numpy() * np.log(10)), rtol=1e-14)


def test_rounding_halves_and_frexp_need_no_float64():
    assert (
        paddle.to_tensor([1.26, 0.74], "float16", "ipu").round(1).tolist() == np.float16([1.3, 0.7]).tolist()
    )
    assert [part.item() for part in paddle.to_tensor(24.0, place="ipu").frexp()] == [0.75, 5]


def test_a_power_of_a_half_takes_every_zero_and_infinity_as_positive():
    x = paddle.to_tensor([-0.0, -np.inf, 4])
    assert (x**0.5).reciprocal().tolist() == (x**-0.5).tolist() == [np.inf, 0, 0.5]


def test_long_sums_of_halves_do_not_stall():
    ones = paddle.ones([512], "bfloat16")
    assert paddle.add_n([ones[0]] * 512).item() == 512
    assert paddle.signal.overlap_add(ones.expand([512, 512]), 1)[511].item() == 512
    large, index = paddle.full([512], 1000, "float16"), paddle.zeros([512], "int64")
    assert large[:1].put_along_axis(index, large, 0, "mean").item() == 1000


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.interpolate(x, [4, 13], mode="bilinear", antialias=True),
        lambda x: F.interpolate(x, [5, 3], mode="bicubic", antialias=True),
        lambda x: paddle.einsum("abij->aijbj", x),
    ],
)
def test_a_nan_reaches_only_the_results_that_depend_on_it(function):
    image = np.zeros((1, 1, 23, 10), "float32")
    image[..., 3, 1] = 1
    reached = function(paddle.to_tensor(image)).numpy() != 0
    image[..., 3, 1] = np.nan
    np.testing.assert_array_equal(np.isnan(function(paddle.to_tensor(image)).numpy()), reached)
