"""An error that is found while a plan runs."""

import inspect

import numpy as np
import pytest

from oarlock import paddle
from oarlock.runtime import plans


@pytest.fixture(autouse=True, params=[True, False], ids=["compiled", "first-sight"])
def _both_paths(request, always_compile, monkeypatch):
    monkeypatch.setattr(plans, "always_compile", request.param)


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
