"""Sums of many halves, the signs of zeros, the reach of a NaN, and devices without float64."""

import numpy as np
import pytest

from oarlock import paddle
from oarlock.devices import UnsupportedError

F = paddle.nn.functional
COUNT = 4096


@pytest.fixture(params=["cpu", "reference", "xla", "xpu"])
def anywhere(request, always_compile):
    if request.param == "xla":
        pytest.importorskip("jax")
    with paddle.device.device_guard(request.param):
        yield


def ones(dtype, *shape):
    return paddle.ones(shape, dtype)


def firsts(*shape):
    return paddle.zeros(shape, "int64")


def gradient(function, x):
    x.stop_gradient = False
    function(x).astype("float32").sum().backward()
    return x.grad


# Each gives `COUNT` in its first element.
LONG_SUMS = {
    "embedding": lambda t: gradient(lambda w: F.embedding(firsts(COUNT), w), ones(t, 3, 2)),
    "large table": lambda t: gradient(lambda w: w[firsts(COUNT)], ones(t, 2 * COUNT, 2)),
    "take": lambda t: gradient(lambda w: w.take(firsts(COUNT)), ones(t, 5)),
    "padding": lambda t: gradient(lambda w: F.pad(w, [COUNT - 1, 0], "replicate"), ones(t, 1, 1, 2)),
    "resizing": lambda t: gradient(lambda w: F.interpolate(w, scale_factor=64), ones(t, 1, 1, 2, 2)),
    "index_add": lambda t: paddle.zeros([2, 3], t).index_add(firsts(COUNT), 1, ones(t, 2, COUNT)),
    "scatter_add": lambda t: paddle.zeros([2], t).scatter_add(0, firsts(COUNT), ones(t, COUNT)),
    "cumsum": lambda t: ones(t, COUNT).cumsum().flip(0),
}


@pytest.mark.filterwarnings("ignore:.*so the CPU runs it")
@pytest.mark.parametrize("name", LONG_SUMS)
def test_long_sums_of_halves_do_not_stall(name, anywhere):
    for dtype in ("float16", "bfloat16"):
        total = LONG_SUMS[name](dtype)
        assert total.dtype == getattr(paddle, dtype) and float(total.flatten()[0]) == COUNT


def test_adding_to_a_few_rows_of_halves_keeps_values_and_gradients():
    random = np.random.default_rng(0)
    table, rows, weights = (random.integers(-9, 9, (n, 3)).astype("float16") for n in (20, 6, 20))
    index = np.array([4, 7, 4, 0, 7, 4])
    x, added = (paddle.to_tensor(array, stop_gradient=False) for array in (table, rows))
    total = x.index_add(paddle.to_tensor(index), 0, added)
    total.backward(paddle.to_tensor(weights))
    np.add.at(table, index, rows)
    for found, wanted in ((total, table), (x.grad, weights), (added.grad, weights[index])):
        np.testing.assert_array_equal(found.numpy(), wanted)


def test_an_id_that_occurs_more_often_than_float16_counts_keeps_its_gradient():
    ids = firsts(1 << 16)
    found = gradient(lambda w: F.embedding(ids, w, scale_grad_by_freq=True), ones("float16", 2, 1))
    assert found.tolist() == [[1], [0]]


@pytest.mark.filterwarnings("ignore:.*so the CPU runs it")
def test_the_signs_of_zeros(anywhere):
    zero = paddle.full([19], -0.0)
    negative = [zero.expm1(), zero.sinh(), zero.asinh(), F.elu(zero), zero // 3, (zero + 6) % -3]
    positive = [F.relu(zero), F.softplus(zero - 200), zero.sign(), (zero - 6) % 3, zero // -3]
    positive += [zero[:3].sum(), zero.sum(), zero[:1].mean()]
    for results, sign in ((negative, -1), (positive, 1)):
        assert [set(np.unique(x.reciprocal().numpy())) for x in results] == [{sign * np.inf}] * len(results)


def box(x):
    return paddle.vision.ops.roi_align(x, paddle.to_tensor([[0.0, 0, 4, 4], [0, 0, 9, 9]]), None, 2)


@pytest.mark.parametrize("function", [lambda x: F.adaptive_avg_pool2d(x, [4, 3]), box])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_value_that_is_not_finite_reaches_only_the_results_that_depend_on_it(function, value):
    image = np.zeros((1, 1, 11, 10), "float32")
    for row, column in ((0, 0), (3, 4), (5, 5), (10, 9)):
        image[...] = 0
        image[..., row, column] = 1
        reached = function(paddle.to_tensor(image)).numpy() != 0
        image[..., row, column] = value
        np.testing.assert_array_equal(function(paddle.to_tensor(image)).numpy(), np.where(reached, value, 0))


def on_the_ipu(function, array):
    """From a program that was built without knowing its device."""
    paddle.enable_static()
    try:
        with paddle.static.program_guard(paddle.static.Program()):
            y = function(paddle.static.data("x", array.shape, array.dtype))
            return paddle.static.Executor(paddle.IPUPlace()).run(feed={"x": array}, fetch_list=[y])[0]
    finally:
        paddle.disable_static()


def test_isclose_needs_no_float64():
    found = on_the_ipu(lambda x: x.isclose(x.round()), np.float32([1, 1.000001, 1.001, np.inf, np.nan]))
    assert found.tolist() == [True, True, False, True, False]


def test_ranges_in_a_program_need_no_float64_but_the_programs_own_is_refused():
    def shifted(x):
        return x + paddle.linspace(0, 1, 4) + paddle.arange(0.1, 0.45, 0.1) * paddle.logspace(0, 3, 4)

    x = np.float32([1, 2, 3, 4])
    np.testing.assert_array_equal(on_the_ipu(shifted, x), shifted(paddle.to_tensor(x)).numpy())
    with pytest.raises(UnsupportedError, match="float64"):
        on_the_ipu(lambda x: x.astype("float64").sum().astype("float32"), x)


def test_a_mean_of_integers_and_a_truncated_normal_need_no_float64():
    with paddle.device.device_guard("ipu"):
        assert paddle.to_tensor([2, 4, 9]).mean().item() == 5
        drawn = paddle.create_parameter(
            [4000], "float32", default_initializer=paddle.nn.initializer.TruncatedNormal(0, 0.02)
        ).numpy()
    assert abs(drawn.std() - 0.02) < 1e-3 and abs(drawn).max() < 0.11
