"""A graph whose sizes come from the data gives what eager code does, however it is run."""

import contextlib

import numpy as np
import pytest

from oarlock import paddle
from oarlock.paddle import static
from oarlock.paddle.static import InputSpec

from .data_programs import DIFFERENTIABLE, INPUTS, PROGRAMS

flatten = paddle.utils.flatten


def eagerly(function):
    return [[y.numpy() for y in flatten(function(paddle.to_tensor(x)))] for x in INPUTS]


def assert_same(found, wanted):
    for ours, theirs in zip(found, wanted, strict=True):
        assert not isinstance(ours, str), ours
        for x, y in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(x, y, rtol=2e-5, atol=2e-5, strict=False)
            assert (x.dtype, x.shape) == (y.dtype, y.shape)


@contextlib.contextmanager
def recording():
    paddle.enable_static()
    try:
        with static.program_guard(static.Program(), static.Program()):
            yield static.data("x", [None, 3])
    finally:
        paddle.disable_static()


def executed(results, inputs=INPUTS):
    return [static.Executor().run(feed={"x": x}, fetch_list=flatten(results)) for x in inputs]


def exported(function, folder):
    paddle.jit.save(paddle.jit.not_to_static(function), folder / "model", [InputSpec([None, 3])])
    return paddle.inference.create_predictor(
        paddle.inference.Config(str(folder / "model.json"), str(folder / "model.pdiparams"))
    )


@pytest.mark.parametrize("name", PROGRAMS)
def test_in_a_program(name, each_tier):
    with recording() as x:
        found = executed(PROGRAMS[name](x))
    assert_same(found, eagerly(PROGRAMS[name]))


@pytest.mark.parametrize("name", PROGRAMS)
def test_in_an_export(name, tmp_path, monkeypatch):
    predictor = exported(PROGRAMS[name], tmp_path)
    monkeypatch.delattr(type(predictor._function), "_untraced")
    found = [[y.numpy() for y in predictor.run([paddle.to_tensor(x)])] for x in INPUTS]
    assert_same(found, eagerly(PROGRAMS[name]))


def test_the_real_paddle_runs_the_exports(real_paddle, tmp_path):
    for name, function in PROGRAMS.items():
        exported(function, folder := tmp_path / name)
        found = real_paddle("run", [(str(folder / "model"), [x]) for x in INPUTS])
        assert_same(found, eagerly(function))


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_gradients(name):
    def loss(x):
        return sum(y.sin().sum() for y in flatten(DIFFERENTIABLE[name](x))) + 0 * x.sum()

    def gradient(x):
        x.stop_gradient = False
        return paddle.grad(loss(x), x)

    with recording() as x:
        x.stop_gradient = False
        found = executed(static.gradients(loss(x), x))
    assert_same(found, eagerly(gradient))
