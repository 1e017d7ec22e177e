import numpy as np
import pytest

from oarlock import paddle
from oarlock.paddle import nn, static
from oarlock.paddle.nn import functional as F
from oarlock.paddle.static.nn import case, cond, switch_case, while_loop


def nested_results(x):
    found = cond(x.sum() > 0, lambda: {"a": x * 2, "b": (None, 1)}, lambda: {"b": (None, 2), "a": x[::-1]})
    return found["a"] + found["b"][1]


def writes_in_one_branch(x):
    total = paddle.zeros_like(x)

    def add():
        total[:] += x * x

    cond(x[0] > 0, add)
    return total + total[:1]


def stopped_gradients(x):
    return cond(x[0] > 0, lambda: x * x.detach(), lambda: x * paddle.no_grad()(paddle.exp)(x))


def cases(x):
    index = (x > 0).sum()
    picked = switch_case(index, {0: lambda: x * 3, 2: lambda: x * x}, default=lambda: -x)
    return case([(x[0] > 5, lambda: x * 0), (x[1] > 0, lambda: picked + 1), (x[0] > 0, lambda: picked)])


def doubling(x):
    return while_loop(lambda y: y.abs().sum() < 100, lambda y: y * 2 + x, [x])[0]


def loop_that_writes_outside(x):
    history, count = paddle.zeros([4]), paddle.zeros([1], "int64")

    def turn(n):
        inner = while_loop(lambda k, _: k < n, lambda k, total: (k + 1, total + x.sum()), [count, x[0]])
        history[n] = inner[1]
        return paddle.increment(n)

    while_loop(lambda n: n < 3, turn, [count])
    return history


INPUTS = [[1.0, 2.0], [-1.0, -3.0, 0.5], [2.0, -1.0, -4.0, 3.0], [-2.0, -2.0]]


@pytest.mark.parametrize(
    "function",
    [nested_results, writes_in_one_branch, stopped_gradients, cases, doubling, loop_that_writes_outside],
)
def test_a_program_gives_what_eager_mode_does(executor, function):
    x = static.data("x", [None])
    x.stop_gradient = False
    fetches = [function(x)]
    loops = function in (doubling, loop_that_writes_outside)
    fetches += [] if loops else static.gradients(fetches[0], x)
    found = [executor.run(feed={"x": values}, fetch_list=fetches) for values in INPUTS]
    paddle.disable_static()
    for values, results in zip(INPUTS, found):
        x = paddle.to_tensor(values, stop_gradient=False)
        y = function(x)
        np.testing.assert_allclose(results[0], y.numpy(), 1e-6)
        if not loops:
            np.testing.assert_allclose(results[1], paddle.grad(y.sum() + 0 * x.sum(), x)[0].numpy(), 1e-6)


def test_only_the_branch_taken_trains_and_keeps_statistics(executor):
    x, flag, norm, linear = (
        static.data("x", [None, 2]),
        static.data("flag", [], "bool"),
        nn.BatchNorm1D(2),
        nn.Linear(2, 2),
    )
    y = cond(flag, lambda: norm(x), lambda: linear(x))
    tested = static.default_main_program().clone(for_test=True)
    paddle.optimizer.SGD(1.0).minimize(y.sum())
    executor.run(static.default_startup_program())
    feed, watched = {"x": np.float32([[1, 1], [3, 3]])}, [norm._mean, norm.bias, linear.bias]
    for taken, wanted in (False, [0, 0, -2]), (True, [0.2, -2, -2]):
        np.testing.assert_allclose(
            [v[0] for v in executor.run(feed=feed | {"flag": taken}, fetch_list=watched)], wanted, 1e-6
        )
    result, mean = executor.run(tested, feed | {"flag": True}, [y, norm._mean])
    np.testing.assert_allclose([result[0, 0], mean[0]], [0.8 - 2, 0.2], 1e-4)


def test_each_turn_draws_other_random_numbers(executor):
    def turn(n, rows):
        return n + 1, paddle.concat([rows[1:], F.dropout(paddle.ones([1, 64]))])

    _, rows = while_loop(lambda n, _: n < 3, turn, [paddle.zeros([], "int64"), paddle.zeros([3, 64])])
    drawn = np.concatenate([executor.run(fetch_list=[rows])[0] for _ in range(2)])
    assert len(np.unique(drawn, axis=0)) == 6


def test_a_bad_index_in_a_branch_raises_only_when_that_is_taken(executor):
    x, index = static.data("x", [3]), static.data("index", [], "int64")
    y = cond(index < 9, lambda: x[index], lambda: x.sum())
    assert executor.run(feed={"x": [1.0, 2, 3], "index": 9}, fetch_list=[y])[0] == 6
    with pytest.raises(IndexError, match="index 5 is out of range"):
        executor.run(feed={"x": [1.0, 2, 3], "index": 5}, fetch_list=[y])


def test_what_a_graph_cannot_hold_is_refused(executor):
    x = static.data("x", [None])
    x.stop_gradient = False
    with pytest.raises(TypeError, match="must agree in dtype and rank"):
        cond(x.sum() > 0, lambda: x, lambda: x.sum())
    with pytest.raises(TypeError, match="must agree in dtype and rank"):
        while_loop(lambda y: y.sum() < 9, lambda y: y.astype("int32"), [x])
    with pytest.raises(ValueError, match="one branch gives tensor, and the other None"):
        cond(x.sum() > 0, lambda: x)
    with pytest.raises(ValueError, match="one element"):
        cond(paddle.ones([2]) > 0, lambda: x, lambda: x)


def test_sizes_are_checked_in_what_runs_and_only_there(executor):
    x, y = static.data("x", [None]), static.data("y", [None])
    third = cond(paddle.shape(x)[0] > 2, lambda: x[2], lambda: x.sum())
    mixed = cond(x[0] > 0, lambda: x + y, lambda: x)
    feed = {"x": [1.0, 2.0], "y": [1.0, 2.0, 3.0]}
    assert executor.run(feed=feed, fetch_list=[third])[0] == 3
    assert executor.run(feed=feed | {"x": [-1.0, 2.0]}, fetch_list=[mixed])[0].tolist() == [-1, 2]
    with pytest.raises(ValueError, match="shapes do not broadcast"):
        executor.run(feed=feed, fetch_list=[mixed])
    for outside in x[2], x[-3]:
        with pytest.raises(IndexError, match="out of range for axis 0"):
            executor.run(feed=feed, fetch_list=[outside])


@pytest.mark.parametrize("second", ["the sum", "the same tensor"])
def test_a_loop_overwrites_no_tensor_that_is_still_in_use(executor, always_compile, second):
    def turn(n, a, b):
        total = a * cond(n >= 0, lambda: paddle.ones([]), lambda: paddle.zeros([])) + b
        return (n + 1, b, total) if second == "the sum" else (n + 1, total, total)

    x, y = static.data("x", [40]), static.data("y", [40])
    _, a, b = while_loop(lambda n, *_: n < 5, turn, [paddle.zeros([], "int64"), x, y])
    found = executor.run(
        feed={"x": np.full(40, 2, "float32"), "y": np.ones(40, "float32")}, fetch_list=[a, b, x, y]
    )
    assert [set(values) for values in found] == ([{11}, {18}] if second == "the sum" else [{48}, {48}]) + [
        {2},
        {1},
    ]
