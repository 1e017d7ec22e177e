"""What a start-up program draws, and what a run gives back or raises."""

import copy

import numpy as np
import pytest

from oarlock import paddle, settings
from oarlock.paddle import nn, static


def started(executor, *parameters, seed=None):
    if seed is not None:
        paddle.seed(seed)
    executor.run(static.default_startup_program())
    return [np.array(static.global_scope().find_var(x.name).get_tensor()) for x in parameters]


class _Noisy(nn.initializer.Initializer):
    def forward(self, var, block=None):
        var.set_value(paddle.randn(var.shape))


def _initialized_again():
    nn.initializer.Uniform(5, 6)(weight := nn.Linear(3, 3).weight)
    return weight


def _made_in_a_branch():
    made = []
    x = paddle.ones([1, 3])
    static.nn.cond(x.sum() > 0, lambda: made.append(nn.Linear(3, 3)) or made[0](x), lambda: x)
    return made[0].weight


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Linear(3, 3).weight,
        lambda: nn.Linear(3, 3, nn.initializer.Orthogonal()).weight,
        lambda: nn.Linear(3, 3, _Noisy()).weight,
        lambda: nn.Embedding(3, 3, padding_idx=1).weight,
        lambda: nn.LSTM(3, 3).parameters()[0],
        _initialized_again,
        _made_in_a_branch,
    ],
)
def test_each_start_draws_and_follows_the_seed_of_that_moment(executor, make):
    weight = make()
    first, second, other, again = (started(executor, weight, seed=n)[0].tolist() for n in (1, None, 2, 1))
    assert first == again and first != second and first != other


def test_a_seed_gives_the_weights_that_it_gives_in_eager_mode(executor):
    paddle.seed(3)
    layers = nn.Linear(2, 2), nn.Embedding(2, 2, padding_idx=0)
    found = started(executor, *(x.weight for x in layers))
    paddle.disable_static()
    paddle.seed(3)
    wanted = [nn.Linear(2, 2).weight.numpy(), nn.Embedding(2, 2, padding_idx=0).weight.numpy()]
    np.testing.assert_array_equal(found, wanted)
    np.testing.assert_array_equal([x.weight.numpy() for x in layers], wanted)


def test_given_values_stay_and_derived_ones_follow(executor):
    layer, given = nn.Linear(2, 2), nn.Linear(2, 2)
    given.weight.set_value(np.eye(2, dtype="float32"))
    twin = copy.deepcopy(layer)
    static.nn.fc(twin(static.data("x", [1, 2])), 3, weight_attr=static.WeightNormParamAttr(name="w"))
    direction, length = map(static.default_main_program().var, ("w_v", "w_g"))
    fixed, original, copied, v, g = started(
        executor, given.weight, layer.weight, twin.weight, direction, length, seed=9
    )
    assert fixed.tolist() == [[1, 0], [0, 1]] and original.tolist() == copied.tolist()
    np.testing.assert_allclose(g.item(), np.linalg.norm(v), rtol=1e-6)


def test_a_start_up_program_with_a_seed_of_its_own_always_draws_the_same(executor):
    static.default_startup_program().random_seed = 7
    weights = nn.Linear(2, 2).weight, nn.Linear(2, 2).weight
    first, second = (np.array(started(executor, *weights, seed=n)) for n in (1, 2))
    assert first.tolist() == second.tolist() and first[0].tolist() != first[1].tolist()
    assert paddle.get_rng_state() == [(2, 0)]


def test_a_draw_from_a_generator_is_new_in_each_run(executor):
    drawn = paddle.zeros([4], "int64").random_(0, 10**9, generator=paddle.Generator())
    assert executor.run(fetch_list=[drawn])[0].tolist() != executor.run(fetch_list=[drawn])[0].tolist()


def test_fetches_come_back_as_one_flat_list(executor):
    x = static.data("x", [2])
    found = executor.run(feed={"x": np.float32([1, 2])}, fetch_list=[(x.sum(), "x"), [], [x * 2]])
    assert [array.tolist() for array in found] == [3, [1, 2], [2, 4]]


def test_a_persistable_leaf_is_listed_and_fetched_but_not_trained(executor):
    weight = static.create_parameter([1], "float32", default_initializer=nn.initializer.Constant(2))
    kept, passing, fed = paddle.full([1], 3.0), paddle.full([1], 5.0), static.data("x", [1])
    kept.stop_gradient = passing.stop_gradient = fed.stop_gradient = False
    kept.persistable = fed.persistable = True
    loss = (kept * passing * weight * fed).sum()
    pairs = static.append_backward(loss)
    assert [x is y for (x, _), y in zip(pairs, (weight, kept, fed), strict=True)] == [True] * 3
    assert len(paddle.optimizer.SGD(0.0).minimize(loss)[1]) == 1
    executor.run(static.default_startup_program())
    found = executor.run(feed={"x": np.float32([7])}, fetch_list=pairs)
    assert [x.item() for x in found] == [2, 105, 3, 70, 7, 30]


@pytest.mark.parametrize("in_branch", [False, True])
def test_a_run_raises_for_a_call_that_is_not_fetched(executor, in_branch):
    x, index = static.data("x", [2]), static.data("index", [1], "int64")
    if in_branch:
        doubled = static.nn.cond(x.sum() > 0, lambda: (x.gather(index), x * 2)[1], lambda: x)
    else:
        _, doubled = x.gather(index), x * 2
    feed = {"x": np.float32([1, 2]), "index": np.int64([2])}
    with pytest.raises(IndexError, match="index 2"):
        executor.run(feed=feed, fetch_list=[doubled])
    assert executor.run(feed=feed | {"index": np.int64([1])}, fetch_list=[doubled])[0].tolist() == [2, 4]


def test_a_part_of_a_program_runs_without_the_checks_of_the_rest(executor):
    x = static.data("x", [2])
    x.gather(static.data("index", [1], "int64"))
    feed = {"x": np.float32([1, 2])}
    assert executor.run(feed=feed, fetch_list=[x])[0].tolist() == [1, 2]
    assert executor.run(feed=feed | {"index": np.int64([2])}, fetch_list=[x], use_prune=True)[0].tolist() == [
        1,
        2,
    ]


@pytest.mark.parametrize(("steps", "recent"), [(0, [1, 1 / 2, 1 / 3]), (1, [1, 0, 0]), (2, [1, 1 / 2, 0])])
def test_auc_accumulates_in_the_older_mode(executor, monkeypatch, steps, recent):
    monkeypatch.setitem(settings.flags, "FLAGS_enable_pir_api", False)
    overall, latest, _ = static.auc(
        static.data("x", [2, 1]), static.data("y", [2, 1], "int64"), slide_steps=steps
    )
    executor.run(static.default_startup_program())
    feeds = [{"x": np.float32([[0.1], [0.8]]), "y": np.int64([[y], [1 - y]])} for y in (0, 1, 1)]
    found = [executor.run(feed=feed, fetch_list=[overall, latest]) for feed in feeds]
    np.testing.assert_allclose(np.transpose(found), [[1, 1 / 2, 1 / 3], recent])


@pytest.mark.parametrize("leave", [lambda: None, paddle.disable_static], ids=["static", "eager"])
def test_a_name_may_be_asked_for_once_the_program_is_no_longer_current(executor, leave):
    with static.program_guard(program := static.Program()):
        x = static.data("x", [2])
        total, first, marked = x.sum(), x[0], x * 2
        marked.persistable = True
        size, fixed = paddle.shape(x)[0], paddle.to_tensor(5.0)
    twin = program.clone(for_test=True)
    leave()
    names = [total.name, first.name, marked.name, size.name, fixed.name]
    for each in program, twin:
        found = executor.run(each, {"x": np.float32([1, 2])}, names)
        assert [array.tolist() for array in found] == [3, 1, [2, 4], 2, 5]
    assert not static.default_main_program().has_var(total.name)


def test_a_fetched_learning_rate_follows_its_schedule(executor):
    schedule = paddle.optimizer.lr.ExponentialDecay(1.0, 0.5)
    optimizer = paddle.optimizer.SGD(schedule)
    optimizer.minimize(static.create_parameter([2], "float32").sum())
    rate, seen = optimizer._global_learning_rate(), []
    executor.run(static.default_startup_program())
    for _ in range(3):
        seen += executor.run(fetch_list=[rate])
        schedule.step()
    assert seen == [1, 0.5, 0.25]


def test_integers_have_gradients_in_a_program(executor):
    x = static.data("x", [4], "int32")
    x.stop_gradient = False
    first, _ = (x * x).split(2)
    (found,) = executor.run(feed={"x": np.int32([1, 2, 3, 4])}, fetch_list=static.gradients(first.sum(), x))
    assert (found.tolist(), found.dtype) == ([2, 4, 0, 0], np.int32)


def test_a_copy_of_a_detached_tensor_has_no_gradient_even_if_one_is_asked_for_late(executor):
    x = static.data("x", [2])
    y = x.detach().clone() * 2 + x * 3
    x.stop_gradient = False
    (found,) = executor.run(feed={"x": np.float32([1, 2])}, fetch_list=static.gradients(y, x))
    assert found.tolist() == [3, 3]
