"""Exports of Python's control flow give what eager code gives."""

import collections
import os
import re

import numpy as np
import pytest

from oarlock import paddle
from oarlock.paddle._core.nests import leaves
from oarlock.paddle.static import InputSpec

from .flow_cases import CASES
from .random_flow import random_function

SPEC = [InputSpec([None, 3])]
INPUTS = [
    np.random.default_rng(seed).standard_normal((rows, 3), "float32")
    for seed, rows in enumerate([1, 1, 2, 2, 3, 3, 4, 4, 5, 7])
]


def eager(function, x):
    return [paddle.to_tensor(y).numpy() for y in leaves(function(paddle.to_tensor(x)))]


def assert_agree(found, wanted, name=""):
    assert not isinstance(found, str), f"{name}: {found}"
    for x, y in zip(found, wanted, strict=True):
        assert (x.dtype, x.shape) == (y.dtype, y.shape), name
        np.testing.assert_allclose(x, y, 1e-4, 1e-5, err_msg=name)


@pytest.mark.parametrize("name", CASES)
def test_an_export_agrees_with_eager_code(name, tmp_path):
    paddle.jit.save(CASES[name], tmp_path / "model", SPEC)
    model = paddle.jit.load(tmp_path / "model")
    for x in INPUTS:
        assert_agree(eager(model, x), eager(CASES[name], x))


WHOLE = [np.round(x * 2) for x in INPUTS[1::2]]
SEEDS = range(int(os.environ.get("OARLOCK_TEST_PROGRAMS", "12")))


@pytest.mark.parametrize("seed", SEEDS)
def test_an_export_of_random_control_flow_agrees(seed, tmp_path):
    paddle.jit.save(function := random_function(seed, tmp_path), tmp_path / "model", SPEC)
    model = paddle.jit.load(tmp_path / "model")
    for x in WHOLE:
        assert_agree(eager(model, x), eager(function, x))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["written", "random"])
def test_the_real_paddle_agrees(kind, real_paddle, tmp_path):
    functions = CASES if kind == "written" else {f"seed{n}": random_function(n, tmp_path) for n in SEEDS}
    for name, function in functions.items():
        paddle.jit.save(function, tmp_path / name, SPEC)
    jobs = [(name, x) for name in functions for x in (INPUTS[1::3] if kind == "written" else WHOLE[::2])]
    for (name, x), found in zip(jobs, real_paddle("run", [(str(tmp_path / name), [x]) for name, x in jobs])):
        assert_agree(found, eager(functions[name], x), name)


def asserting(x):
    assert x.min() > -1, f"the least is {x.min()}"
    return x


def raising(x):
    for row in x:
        if row.min() > -1:
            x = x + 1
        else:
            raise ValueError("too low")
    return x


def reading_what_is_unbound(x):
    if x.min() > -1:
        y = x
    return y


def unpacking(x):
    (y,) = x[: 1 + int(x.min() < -1)]
    return y


CHECKS = [(asserting, 1), (raising, 5), (reading_what_is_unbound, 3), (unpacking, 1)]
GOOD, BAD = np.ones((2, 3), "float32"), np.array([[1, 1, 1], [1, -2, 1]], "float32")


@pytest.mark.parametrize(("function", "offset"), CHECKS)
def test_the_model_fails_where_eager_code_raises(function, offset, tmp_path):
    paddle.jit.save(function, tmp_path / "model", SPEC)
    model = paddle.jit.load(tmp_path / "model")
    assert_agree(eager(model, GOOD), eager(function, GOOD))
    line = f"{os.path.basename(__file__)}:{function.__code__.co_firstlineno + offset}: "
    with pytest.raises(ValueError, match=line):
        eager(model, BAD)
    assert os.path.dirname(__file__) not in (tmp_path / "model.json").read_text()


def test_the_real_paddle_fails_there_too(real_paddle, tmp_path):
    for n, (function, _) in enumerate(CHECKS):
        paddle.jit.save(function, tmp_path / str(n), SPEC)
    jobs = [(str(tmp_path / str(n)), [x]) for n in range(len(CHECKS)) for x in (GOOD, BAD)]
    assert [isinstance(found, str) for found in real_paddle("run", jobs)] == [False, True] * len(CHECKS)


def kinds_in(function, folder):
    paddle.jit.save(function, folder / "model", SPEC)
    return collections.Counter(re.findall(r'"#": ?"\w\.(\w+)"', (folder / "model.json").read_text()))


def test_a_long_loop_with_a_break_is_not_unrolled(tmp_path):
    def function(x):
        for _ in range(500):
            x = x.tanh()
            if x.max() < 0.5:
                break
        return x

    kinds = kinds_in(function, tmp_path)
    assert (kinds["while"], kinds["tanh"], kinds["if"]) == (1, 2, 0)


def test_each_side_of_a_chain_of_branches_is_traced_once(tmp_path, capsys):
    def chain(x, limit=0):
        print("traced")
        return x if limit == 8 or x.sum() < limit else chain(x + 1, limit + 1)

    paddle.jit.save(chain, tmp_path / "model", SPEC)
    assert capsys.readouterr().out.count("traced") == 9


def test_minus_one_still_asks_whether_a_size_is_unknown(tmp_path):
    kinds = kinds_in(lambda x: x.sin() if x.shape[0] == -1 and x.shape[1] != -1 else x.cos(), tmp_path)
    assert (kinds["sin"], kinds["cos"]) == (1, 0)


def test_an_export_leaves_no_traced_value_in_the_model(tmp_path):
    class Remembering(paddle.nn.Layer):
        def __init__(self):
            super().__init__()
            self.rows, self.table = [], None

        def forward(self, x):
            if self.table is None:
                self.table = paddle.ones([3]) * 2
            for row in x:
                self.rows.append(self.table * row)
                self.last = row
            return paddle.stack(self.rows)

    model = Remembering()
    for _ in range(2):
        paddle.jit.save(model, tmp_path / "model", SPEC)
        assert (model.rows, model.table, hasattr(model, "last"), model.buffers()) == ([], None, False, [])
    assert_agree(eager(paddle.jit.load(tmp_path / "model"), GOOD), eager(model, GOOD))


def test_the_lengths_in_a_list_that_grew_must_fit_the_axis(tmp_path):
    def pairs(x):
        lengths = []
        for _ in range(x.shape[0] // 2):
            lengths.append(2)
        return paddle.stack(x.split(lengths))

    paddle.jit.save(pairs, tmp_path / "model", [paddle.static.InputSpec([None])])
    model = paddle.jit.load(str(tmp_path / "model"))
    assert model(paddle.arange(4.0)).tolist() == [[0, 1], [2, 3]]
    with pytest.raises(ValueError, match="split: the lengths do not fit axis 0"):
        model(paddle.arange(5.0)).numpy()
