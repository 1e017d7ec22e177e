"""A small model's calls keep their memory, and nobody can tell."""

import threading

import numpy as np
import pytest

from oarlock import paddle
from oarlock.devices.cpu.run.executable import NativeExecutable

pytestmark = pytest.mark.usefixtures("always_compile")


@pytest.fixture
def usual_runs(monkeypatch):
    calls, call = [], NativeExecutable.__call__
    monkeypatch.setattr(NativeExecutable, "__call__", lambda *given: calls.append(1) or call(*given))
    return calls


def predictor_of(function, folder, dtype="float32"):
    paddle.jit.save(function, folder / "model", [paddle.static.InputSpec([None, 4], dtype)])
    config = paddle.inference.Config(str(folder / "model.json"), str(folder / "model.pdiparams"))
    return paddle.inference.create_predictor(config)


def answers(predictor, x):
    predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(x)
    predictor.run()
    return [predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()]


class Model(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.linear = paddle.nn.Linear(4, 20, paddle.nn.initializer.Constant(2))

    def forward(self, x):
        return self.linear(x), x, x.T


def check(predictor, x):
    y, same, turned = answers(predictor, x)
    np.testing.assert_array_equal(y, np.repeat(2 * x.sum(1, keepdims=True), 20, 1))
    np.testing.assert_array_equal([same, turned.T], [x, x])


def rows(count, first):
    return np.arange(first, first + 4 * count, dtype="float32").reshape(4, count).T


def test_only_the_first_call_of_a_size_makes_buffers(tmp_path, usual_runs):
    predictor = predictor_of(Model(), tmp_path)
    usual_runs.clear()
    for first, count in enumerate([2, 2, 2, 3, 3, 3, 2]):
        check(predictor, rows(count, first))
    assert len(usual_runs) == 3


def test_a_clones_results_outlast_the_calls_of_another(tmp_path):
    predictor = predictor_of(Model(), tmp_path)
    for first in range(3):
        (y, *_), twin = answers(predictor, rows(2, first)), predictor.clone()
        check(twin, rows(2, 50))
        np.testing.assert_array_equal(
            predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu(), y
        )


def test_threads_share_no_memory(tmp_path):
    predictor, done = predictor_of(Model(), tmp_path), []

    def work(first):
        for turn in range(100):
            check(predictor, rows(2, first + turn))
        done.append(first)

    workers = [threading.Thread(target=work, args=(1000 * n,)) for n in range(4)]
    for method in threading.Thread.start, threading.Thread.join:
        for worker in workers:
            method(worker)
    assert len(done) == 4


def test_a_bad_index_is_still_found_in_a_later_call(tmp_path):
    predictor = predictor_of(paddle.nn.Embedding(5, 3), tmp_path, "int64")
    for _ in range(3):
        answers(predictor, np.array([[0, 1, 2, 4]]))
    with pytest.raises((IndexError, ValueError)):
        answers(predictor, np.array([[0, 1, 2, 5]]))
