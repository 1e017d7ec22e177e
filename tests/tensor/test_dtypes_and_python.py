"""Promotion, and how tensors meet Python, NumPy and DLPack."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import oarlock
from oarlock import paddle


def vector(dtype):
    return paddle.ones([2], dtype)


def point(dtype):
    return paddle.ones([], dtype)


@pytest.mark.parametrize(
    ("expression", "dtype"),
    [
        ("P.to_tensor([1.5])", "float32"),
        ("P.to_tensor([1])", "int64"),
        ("P.to_tensor(np.ones(2))", "float64"),
        ("P.to_tensor([point('int32'), point('int32')])", "int32"),
        ("P.full([1], 1)", "float32"),
        ("P.arange(3.0)", "float32"),
        ("vector('float16') + vector('bfloat16')", "float32"),
        ("vector('float32') * vector('float64')", "float64"),
        ("vector('float32') + point('float64')", "float32"),
        ("vector('int32') + point('int64')", "int32"),
        ("vector('int64') * point('float32')", "float32"),
        ("point('float32') + point('float64')", "float64"),
        ("vector('int64') * vector('float16')", "float16"),
        ("vector('float32') * vector('bool')", "float32"),
        ("vector('int32') + vector('int64')", "int64"),
        ("vector('uint8') - vector('int8')", "int16"),
        ("vector('int64') < vector('float32')", "bool"),
        ("P.nn.functional.one_hot(vector('int64') * vector('float32'), 2)", "float32"),
        ("vector('float16') * 2.5", "float16"),
        ("vector('int32') * 2.5", "float32"),
        ("vector('bool') + 1", "int64"),
        ("vector('float32') + np.ones(2)", "float64"),
        ("np.ones(2, 'float32') + vector('float32')", "float32"),
        ("np.float64(2) * vector('float32')", "float32"),
        ("vector('int64') / vector('int64')", "float32"),
        ("vector('int32').sum()", "int64"),
        ("vector('int32').prod()", "int32"),
        ("vector('int64').sqrt()", "float32"),
    ],
)
def test_the_dtype_of_a_result(expression, dtype):
    assert eval(expression, globals() | {"P": paddle}).dtype is getattr(paddle, dtype)


def test_a_number_wraps_in_arithmetic_but_not_in_a_comparison():
    assert (vector("uint8") + 300).tolist() == [45, 45]
    assert (vector("uint8") == 257).tolist() == [False, False]


def test_scalars_can_be_used_as_in_paddle_2(monkeypatch):
    total = vector("int64").sum()
    assert paddle.concat([total, vector("int64")]).tolist() == [2, 1, 1]
    assert total.numpy().shape == ()
    monkeypatch.setenv("FLAGS_set_to_1d", "1")
    assert (total.numpy()[0], np.asarray(total).shape) == (2, ())


def test_a_shape_is_a_list_that_gets_on_with_tuples():
    x = paddle.zeros(2, 3)
    assert x.shape == (2, 3) and x.shape == [2, 3] and x.shape[1:] + (4,) == [3, 4]  # noqa: RUF005
    assert (x.size, x.size(), x.size(-1), int(x.numel())) == (6, [2, 3], 3, 6)


def test_arithmetic_on_shape_tensors_runs_no_pending_work(always_compile):
    with oarlock.observe() as seen:
        x = paddle.ones([2, 3, 4]) * 2
        shape = paddle.shape(x)
        y = x.reshape(paddle.concat([shape[:1] * shape[1], paddle.full([1], -1, "int64")]))
        z = y[: shape[2] // 2].expand([shape[0].astype("int32") + 1, -1, -1])
    assert z.shape == [3, 2, 4] and not seen.kernels
    assert (shape * 0.5).tolist() == [1, 1.5, 2]
    shape[1] = 7
    assert shape.tolist() == [2, 7, 4]
    assert (paddle.full([1], 2**30, "int32") * 6).item() == -(2**31)


def test_printing():
    assert repr(paddle.to_tensor([[1.5, -2], [3, 0]])) == (
        "Tensor(shape=[2, 2], dtype=float32, place=Place(cpu), stop_gradient=True,\n"
        "       [[1.50000000, -2.       ],\n"
        "        [3.        , 0.        ]])"
    )
    assert f"{paddle.to_tensor(1.5):.2f}" == "1.50"
    assert str(paddle.nn.Linear(1, 1).bias).startswith("Parameter containing:\nTensor(shape=[1]")


def test_bfloat16_leaves_as_its_bits_and_comes_back():
    bits = vector("bfloat16").numpy()
    assert bits.tolist() == [16256, 16256] and paddle.to_tensor(bits)[0].item() == 1


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_has_its_own_memory(duplicate):
    bias = paddle.nn.Linear(1, 2).bias
    twin = duplicate(bias)
    twin.set_value(np.ones(2, "float32"))
    assert (bias.tolist(), twin.tolist(), twin.trainable) == ([0, 0], [1, 1], True)


def test_arrays_are_copied_in_and_out():
    array = np.zeros(2, "float32")
    x = paddle.to_tensor(array)
    y = x + 1
    array[0] = x.numpy()[1] = 5
    assert (x.tolist(), y.tolist()) == ([0, 0], [1, 1])


@pytest.mark.parametrize("wrap", [lambda x: x, paddle.to_dlpack])
def test_dlpack_shares_memory_both_ways(wrap):
    x = paddle.zeros([2, 2])
    array, twin = np.from_dlpack(x[1]), paddle.from_dlpack(wrap(x))
    before = x + 0
    (array if array.flags.writeable else x[1])[0] = 1  # NumPy 1 imports all memory as read-only
    twin[:, 1] = 2
    assert (x.tolist(), array.tolist(), before.tolist()) == ([[0, 2], [1, 2]], [1, 2], [[0, 0], [0, 0]])


def test_a_seed_repeats_the_numbers_and_calls_differ():
    def draws():
        return [paddle.rand([5]).tolist(), paddle.rand([5]).tolist(), paddle.randperm(9).tolist()]

    paddle.seed(3)
    saved, first = paddle.get_rng_state(), draws()
    paddle.seed(3)
    assert draws() == first and first[0] != first[1] and sorted(first[2]) == list(range(9))
    paddle.set_rng_state(saved)
    assert draws() == first


def test_the_distributions():
    paddle.seed(0)
    normal, uniform = paddle.normal(2, 3, [20000]).numpy(), paddle.uniform([20000], min=-4, max=2).numpy()
    assert np.allclose([normal.mean(), normal.std(), uniform.mean(), uniform.var()], [2, 3, -1, 3], atol=0.1)
    assert_array_equal(np.unique(paddle.randint(-2, 2, [500]).numpy()), [-2, -1, 0, 1])
    weights = paddle.to_tensor([1.0, 0, 3])
    for drawn in paddle.multinomial(weights, 4000, True), paddle.multinomial(weights.tile([4000, 1])):
        assert np.allclose(np.bincount(drawn.numpy().ravel()) / 4000, [0.25, 0, 0.75], atol=0.03)


def test_importing_leaves_the_slow_libraries_for_later():
    code = (
        "from oarlock import paddle; import sys; print({'llvmlite', 'ml_dtypes', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
