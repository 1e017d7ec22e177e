"""What the recordings of Paddle cannot show: resuming, static programs, refusals and differences."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from oarlock import paddle
from oarlock.paddle.incubate import LookAhead, ModelAverage
from oarlock.paddle.optimizer import ASGD, LBFGS, SGD, Adam, AdamW, NAdam, Optimizer, Rprop, lr
from oarlock.paddle.regularizer import L2Decay


def point(*elements):
    return paddle.to_tensor(elements, "float64", stop_gradient=False)


def through_a_file(state):
    paddle.save(state, file := io.BytesIO())
    return paddle.load(io.BytesIO(file.getvalue()))


def descend(optimizer, x, steps=1):
    def closure():
        optimizer.clear_grad()
        (loss := ((x - 1) ** 4).sum()).backward()
        return loss

    for _ in range(steps):
        optimizer.step(closure) if isinstance(optimizer, LBFGS) else (closure(), optimizer.step())
    return x.numpy()


class Trend(Optimizer):
    def _create_accumulators(self, block, parameters):
        for x in parameters:
            self._add_accumulator("trend", x)

    def _append_optimize_op(self, block, pair):
        trend = self._get_accumulator("trend", pair[0])
        pair[0].subtract_(self.get_lr() * trend.scale_(0.5).add_(pair[1]))


@pytest.mark.parametrize(
    "make",
    [
        lambda x: Rprop(0.3, parameters=[x]),
        lambda x: LBFGS(max_iter=2, max_eval=9, line_search_fn="strong_wolfe", parameters=[x]),
        lambda x: Trend(0.01, [x]),
    ],
)
def test_resuming_repeats_an_unbroken_run(make):
    optimizer = make(x := point(2, -1))
    resumed = make(twin := point(*descend(optimizer, x, 2)))
    forgetful = make(other := point(*twin.numpy()))
    resumed.set_state_dict(through_a_file(optimizer.state_dict()))
    assert_array_equal(descend(resumed, twin, 2), descend(optimizer, x, 2))
    assert not np.allclose(descend(forgetful, other, 2), x.numpy())


def test_lbfgs_minimizes_the_penalized_loss():
    x = point(3.0)
    descend(LBFGS(line_search_fn="strong_wolfe", parameters=[x], weight_decay=L2Decay(1.0)), x, 2)
    assert_allclose(x.numpy(), 0.5, atol=1e-4)  # where 4 * (x - 1) ** 3 + x is 0


def test_lbfgs_backs_away_from_where_the_loss_is_not_a_number():
    optimizer = LBFGS(100.0, line_search_fn="strong_wolfe", max_eval=99, parameters=[x := point(3.0)])

    def closure():
        optimizer.clear_grad()
        (loss := (x - x.log()).sum()).backward()
        return loss

    optimizer.step(closure)
    assert_allclose(x.numpy(), 1, atol=1e-3)


@pytest.mark.parametrize("kind", [Adam, AdamW])
@pytest.mark.parametrize("sparse", [False, True])
def test_lazy_mode_leaves_the_unused_rows_of_a_sparse_embedding(kind, sparse):
    table = paddle.nn.Embedding(2, 1, sparse=sparse, weight_attr=paddle.nn.initializer.Constant(0))
    optimizer = kind(0.1, parameters=table.parameters(), lazy_mode=True)
    for row in range(2):
        table(paddle.to_tensor([row])).sum().backward()
        optimizer.step()
        optimizer.clear_grad()
    assert_allclose(table.weight.numpy().ravel(), [-0.1 if sparse else -0.167, -0.0744], atol=2e-4)


def test_rprop_starts_at_a_groups_rate():
    x = point(3.0)
    assert_allclose(descend(Rprop(0.5, parameters=[{"params": [x], "learning_rate": 0.5}]), x), 2.75)


def test_members_that_programs_read():
    x = paddle.create_parameter([2], "float16")
    optimizer = Adam(0.1, parameters=[x], multi_precision=True)
    optimizer._add_param_group({"params": (y := point(2.0)), "learning_rate": 2})
    descend(optimizer, x)
    assert_allclose(descend(optimizer, y), 1.8)
    assert [x.name, y.name] == list(optimizer._accumulators[Adam._moment1_acc_str])
    assert optimizer._master_weights[x.name].dtype is paddle.float32
    assert f"{y.name}_moment2_0" in optimizer.get_opti_var_name_list()


@pytest.mark.parametrize(
    "make", [lambda **given: ASGD(0.1, 2, **given), lambda **given: LookAhead(NAdam(0.1, **given), k=2)]
)
def test_a_static_program_trains_alike(make):
    def weight():
        return paddle.create_parameter([2], "float32", default_initializer=paddle.nn.initializer.Constant(2))

    expected = descend(make(parameters=[x := weight()]), x, 3)
    paddle.enable_static()
    try:
        with paddle.static.program_guard(main := paddle.static.Program(), start := paddle.static.Program()):
            make().minimize((((x := weight()) - 1) ** 4).sum())
        executor = paddle.static.Executor()
        executor.run(start)
        found = [executor.run(main, fetch_list=[x]) for _ in range(3)]
    finally:
        paddle.disable_static()
    assert_allclose(found[-1][0], expected, rtol=1e-5)


def test_an_average_is_taken_off_after_an_error():
    average = ModelAverage(1.0, [x := point(2.0)], 5, 5)
    for value in 2.0, 4.0:
        x.set_value(point(value))
        descend(average, x)
    with pytest.raises(KeyError), average.apply():
        assert x.item() == 3
        raise KeyError
    assert x.item() == 4


@pytest.mark.parametrize(
    ("make", "error", "cause"),
    [
        (lambda x: ASGD(batch_num=0, parameters=x), ValueError, "batch_num"),
        (lambda x: Rprop(lr.StepDecay(0.1, 1), parameters=x), TypeError, "schedule"),
        (lambda x: Rprop(99.0, parameters=x), ValueError, "range"),
        (lambda x: Rprop(etas=(1.2, 0.5), parameters=x), ValueError, "etas"),
        (lambda x: NAdam(momentum_decay=-1, parameters=x), ValueError, "momentum_decay"),
        (lambda x: LBFGS(line_search_fn="armijo", parameters=x), ValueError, "strong_wolfe"),
        (lambda x: LBFGS(parameters=x).minimize(x[0]), NotImplementedError, "closure"),
        (
            lambda x: LBFGS(parameters=x).set_state_dict({"state": {"d": np.ones(3)}}),
            ValueError,
            "3 elements",
        ),
        (lambda x: LookAhead(SGD(parameters=x), k=0), ValueError, "k must"),
        (lambda x: ModelAverage(0.1, x, 5, 2), ValueError, "min_average_window"),
    ],
)
def test_wrong_arguments(make, error, cause):
    with pytest.raises(error, match=cause):
        make([point(1.0)])
