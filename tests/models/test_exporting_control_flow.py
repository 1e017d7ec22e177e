"""Exports of Python's control flow give what eager code gives."""

import numpy as np
import pytest

from oarlock import paddle
from oarlock.paddle._core.nests import leaves
from oarlock.paddle.static import InputSpec

from .flow_cases import CASES

SPEC = [InputSpec([None, 3])]
INPUTS = [
    np.random.default_rng(seed).standard_normal((rows, 3), "float32")
    for seed, rows in enumerate([1, 1, 2, 2, 3, 3, 4, 4, 5, 7])
]


def eager(function, x):
    return [paddle.to_tensor(y).numpy() for y in leaves(function(paddle.to_tensor(x)))]


def assert_agree(found, wanted):
    assert not isinstance(found, str), found
    for x, y in zip(found, wanted, strict=True):
        # Where eager code gives a Python number on this path only, the graph has the other paths' dtype.
        np.testing.assert_allclose(x, y, 1e-4, 1e-5)
        assert x.shape == y.shape
        assert x.dtype == y.dtype


@pytest.mark.parametrize("name", CASES)
def test_an_export_agrees_with_eager_code(name, tmp_path):
    paddle.jit.save(CASES[name], tmp_path / "model", SPEC)
    model = paddle.jit.load(tmp_path / "model")
    for x in INPUTS:
        assert_agree(eager(model, x), eager(CASES[name], x))


def test_the_real_paddle_agrees(real_paddle, tmp_path):
    for name, function in CASES.items():
        paddle.jit.save(function, tmp_path / name, SPEC)
    jobs = [(name, x) for name in CASES for x in INPUTS[1::3]]
    for (name, x), found in zip(jobs, real_paddle("run", [(str(tmp_path / name), [x]) for name, x in jobs])):
        print(name)
        assert_agree(found, eager(CASES[name], x))
