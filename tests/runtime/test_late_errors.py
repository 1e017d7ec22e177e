"""An error that is found while a plan runs."""

import concurrent.futures
import contextlib
import inspect

import numpy as np
import pytest

from oarlock import paddle
from oarlock.paddle.nn import functional as F


@pytest.fixture(autouse=True, params=[True, False], ids=["compiled", "first-sight"])
def _both_paths(request, set_tiers):
    set_tiers("always" if request.param else "auto")


def test_it_names_the_line_and_spares_other_results():
    x = paddle.to_tensor([1.0, 2.0, 3.0])
    before = x * 2
    picked, line = paddle.gather(x, paddle.to_tensor([0, 7])), inspect.currentframe().f_lineno
    derived, after = picked + 1, x + 1
    with pytest.raises(IndexError, match=f"index 7 is out of range for size 3.*test_late_errors.py:{line}"):
        derived.numpy()
    assert (x.tolist(), before.tolist(), after.tolist()) == ([1, 2, 3], [2, 4, 6], [2, 3, 4])
    for use in (picked.numpy, lambda: derived * 2):
        with pytest.raises(RuntimeError, match="index 7 is out of range"):
            use()


def test_a_failed_write_leaves_the_tensor_as_it_was():
    x = paddle.to_tensor(np.arange(6, dtype="float32"))
    x[paddle.to_tensor([1, 6])] = 9.0
    with pytest.raises(IndexError):
        x.numpy()
    assert x.tolist() == [0, 1, 2, 3, 4, 5]


def test_a_bad_label_does_not_cost_the_weights():
    paddle.seed(0)
    model = paddle.nn.Linear(4, 3)
    optimizer = paddle.optimizer.AdamW(0.1, parameters=model.parameters())

    def step(label):
        optimizer.clear_grad()
        paddle.nn.functional.cross_entropy(model(paddle.ones([1, 4])), paddle.to_tensor([label])).backward()
        optimizer.step()

    step(0), step(1)
    weight = model.weight.numpy()
    with pytest.raises(IndexError, match="index 3"):
        step(3)
    np.testing.assert_array_equal(model.weight.numpy(), weight)
    step(2)
    assert np.isfinite(model.weight.numpy()).all() and (model.weight.numpy() != weight).all()


def test_two_faults_in_one_plan_each_fail_their_own_results():
    x = paddle.to_tensor([4, 6])
    first, second, sound = x[paddle.to_tensor([2])], x // paddle.to_tensor([0, 1]), x + 1
    with pytest.raises(IndexError):
        sound.numpy()
    assert sound.tolist() == [5, 7]
    with pytest.raises(RuntimeError, match="out of range"):
        first.numpy()
    with pytest.raises(RuntimeError, match="division by zero"):
        second.numpy()


def _gather_past_the_end():
    return paddle.gather(paddle.ones([3]), paddle.to_tensor([5]))


DROPPED = {
    "gather": (IndexError, _gather_past_the_end),
    "subscript": (IndexError, lambda: paddle.ones([3])[paddle.to_tensor([0, -4])] * 2),
    "write": (IndexError, lambda: paddle.ones([3]).__setitem__(paddle.to_tensor([3]), 0.0)),
    "embedding": (IndexError, lambda: paddle.nn.Embedding(4, 2)(paddle.to_tensor([4]))),
    "label": (IndexError, lambda: F.cross_entropy(paddle.ones([1, 3]), paddle.to_tensor([3]))),
    "division": (ZeroDivisionError, lambda: paddle.arange(40) // paddle.arange(40)),
    "probability": (ValueError, lambda: F.binary_cross_entropy(paddle.ones([2]) * 2, paddle.ones([2]))),
}


@pytest.mark.parametrize("device", ["cpu", "reference", "xla"])
@pytest.mark.parametrize("name", DROPPED)
def test_a_dropped_result_still_raises_and_only_once(name, device):
    if device == "xla":
        pytest.importorskip("jax")
    kind, call = DROPPED[name]
    with paddle.device.device_guard(device):
        sound = paddle.arange(3.0) + 1
        with pytest.raises(kind, match=r"test_late_errors\.py"):
            call()
            paddle.device.synchronize()
        paddle.device.synchronize()
        assert (sound * 2).tolist() == [2, 4, 6]


def test_the_first_error_tells_of_the_others():
    _gather_past_the_end()
    paddle.arange(40) % paddle.arange(40)
    with pytest.raises(IndexError) as caught:
        paddle.device.synchronize()
    assert "ZeroDivisionError" in caught.value.__notes__[0]
    paddle.device.synchronize()


def test_many_faults_leave_sound_values_whole():
    x = paddle.to_tensor([1.0, 2.0])
    for index in range(2, 20):
        x.gather(paddle.to_tensor([index]))
    sound = x + 1
    with pytest.raises(IndexError, match="Further calls failed"):
        paddle.device.synchronize()
    assert sound.tolist() == [2, 3]


def test_an_unrelated_error_does_not_cost_the_step():
    def trained(fault):
        weight = paddle.create_parameter(
            [2], "float32", default_initializer=paddle.nn.initializer.Constant(1)
        )
        optimizer = paddle.optimizer.Adam(0.1, parameters=[weight])
        for number in range(3):
            weight.square().sum().backward()
            with pytest.raises(IndexError) if number == fault else contextlib.nullcontext():
                if number == fault:
                    _gather_past_the_end()
                optimizer.step()
            optimizer.clear_grad()
        return weight.numpy()

    np.testing.assert_allclose(trained(fault=1), trained(fault=None), rtol=1e-6)


def _in_thread(function):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def test_the_main_thread_inherits_the_error_of_one_that_ended():
    _in_thread(lambda: _gather_past_the_end().shape)
    assert _in_thread(lambda: (paddle.ones([1]) + 1).item()) == 2
    with pytest.raises(IndexError, match="index 5"):
        paddle.device.synchronize()
    paddle.device.synchronize()


def test_a_thread_that_reads_a_sound_value_leaves_the_error_to_its_maker():
    sound = paddle.ones([1]) + 1
    _gather_past_the_end()
    assert _in_thread(sound.item) == 2
    with pytest.raises(IndexError, match="index 5"):
        paddle.device.synchronize()


def test_a_factorisation_does_not_raise_an_earlier_call_s_error():
    picked = _gather_past_the_end()
    assert paddle.linalg.cholesky(4 * paddle.eye(1)).shape == [1, 1]
    with pytest.raises(IndexError, match="index 5"):
        picked.numpy()
    paddle.device.synchronize()
