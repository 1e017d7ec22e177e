"""A graph whose sizes come from the data gives what eager code does, however it is run."""

import contextlib
import tracemalloc

import numpy as np
import pytest

import oarlock
from oarlock import paddle
from oarlock.paddle import nn, static
from oarlock.paddle.static import InputSpec
from oarlock.paddle.static.nn import cond

from .data_programs import DIFFERENTIABLE, INPUTS, PROGRAMS, WEIGHT, count, counted, rows_of

flatten = paddle.utils.flatten


def eagerly(function):
    return [[y.numpy() for y in flatten(function(paddle.to_tensor(x)))] for x in INPUTS]


def assert_same(found, wanted):
    for ours, theirs in zip(found, wanted, strict=True):
        assert not isinstance(ours, str), ours
        for x, y in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(x, y, rtol=2e-5, atol=2e-5)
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


@pytest.mark.slow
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


@pytest.mark.filterwarnings("ignore::oarlock.runtime.execute.fallback.FallbackWarning")
@pytest.mark.parametrize("device", ["reference", "xpu", "xla"])
@pytest.mark.parametrize("name", ["mask", "branches", "growing", "collecting", "unique"])
def test_on_other_devices(name, device):
    if device == "xla":
        pytest.importorskip("jax")
    with recording() as x:
        results = flatten(PROGRAMS[name](x))
        found = [static.Executor(device).run(feed={"x": x}, fetch_list=results) for x in INPUTS[:3]]
    assert_same(found, eagerly(PROGRAMS[name])[:3])


def test_a_loop_gives_its_weights_their_gradients_and_draws_again_what_it_drew():
    with recording() as x:
        weight = static.create_parameter([3], "float32", default_initializer=nn.initializer.Constant(2))
        (y,) = counted(rows_of(x), lambda n, y: [y * weight * paddle.rand([3])], x[0])
        static.Executor().run(static.default_startup_program())
        ((found, gradient),) = executed([y, static.gradients(y.sum(), weight)], INPUTS[:1])
    np.testing.assert_allclose(gradient, len(INPUTS[0]) * found / 2, rtol=1e-5)


def test_a_gradient_passes_beside_a_list_and_is_refused_through_it():
    arrays = paddle.tensor
    with recording() as x:
        x.stop_gradient, kept = False, arrays.create_array("float32")
        (y,) = counted(rows_of(x), lambda n, y: arrays.array_write(y, n, kept).is_plain or [y * 2], x[0])
        ((gradient,),) = executed(static.gradients(y.sum(), x), INPUTS[:1])
        assert gradient[0].tolist() == [2 ** len(INPUTS[0])] * 3
        with pytest.raises(NotImplementedError, match="list_join has no gradient"):
            static.gradients(paddle.stack(kept).sum(), x)


def test_tensor_arrays_work_alike_in_both_modes():
    def function(x):
        arrays = paddle.tensor
        kept = arrays.array_write(x[:1], paddle.zeros([1], "int64"))
        counted(rows_of(x), lambda n: [arrays.array_write(x[: n + 1], n + 1, kept)][:0])
        joined, lengths = arrays.manipulation.tensor_array_to_tensor(kept, 0)
        last = arrays.array_read(kept, arrays.array_length(kept) - 1)
        return joined, lengths.astype("int32"), last

    with recording() as x:
        found = executed(function(x))
    assert_same(found, eagerly(function))


def test_a_beam_search_is_exported(tmp_path):
    paddle.seed(3)
    cell, words, scores = nn.GRUCell(3, 3), nn.Embedding(5, 3), nn.Linear(3, 5)
    decoder = nn.BeamSearchDecoder(cell, 0, 1, 2, words, scores)

    def function(x):
        return nn.dynamic_decode(decoder, x, max_step_num=6, return_length=True)

    predictor = exported(function, tmp_path)
    found = [[y.numpy() for y in predictor.run([paddle.to_tensor(x)])] for x in INPUTS]
    assert_same(found, eagerly(function))
    assert predictor._function.traceable and found[0][0].shape[1] > 1


def test_a_growing_loop_is_not_compiled_for_each_length(always_compile):
    with recording() as x:
        results = PROGRAMS["growing"](x)
        executed(results, [np.ones((8, 3), "float32")])
        with oarlock.observe() as seen:
            ((found,),) = executed(results, [np.ones((60, 3), "float32")])
    assert len(found) == 120 and len(seen.compilations) <= 4


def test_a_loop_repeats_only_the_products_that_change():
    with recording() as x, oarlock.observe() as seen:
        executed(PROGRAMS["recurrence"](x), [np.ones((20, 3), "float32")])
    assert sum(kernel.calls for name, kernel in seen.kernels.items() if "matmul" in name) == 21


def peak_bytes(run):
    run()
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_values_are_freed_after_their_last_use():
    x = np.ones((1 << 16, 3), "float32")
    with recording() as y:
        for _ in range(30):
            y = cond(y[0, 0] > -9, lambda y=y: y.tanh(), lambda y=y: y[: count(y)])
        assert x.nbytes < peak_bytes(lambda: executed(y, [x])) < 6 * x.nbytes


def test_a_loop_writes_into_its_own_state_and_never_into_its_operands(each_tier):
    with recording() as x:
        table = x * 1

        def step(n, now):
            now[n] = now[n] * 2
            return [cond(n > 1, lambda: now, lambda: -now)]

        ((before, after),) = executed([table, *counted(rows_of(x), step, table)], INPUTS[:1])
    np.testing.assert_array_equal(before, INPUTS[0])
    np.testing.assert_array_equal(after, 2 * INPUTS[0])


def test_sizes_that_do_not_fit_raise_when_they_are_known():
    with recording() as x:
        y = x[x[:, 0] > 0] + paddle.to_tensor(WEIGHT)
        assert executed(y, [abs(INPUTS[0][:3])])[0][0].shape == (3, 3)
        with pytest.raises(ValueError, match=r"shapes do not broadcast: x is float32\[5, 3\]"):
            executed(y, [abs(INPUTS[0])])


def test_a_size_cannot_leave_its_branch():
    with recording() as x:
        sizes = []
        cond(x.sum() > 0, lambda: sizes.append(x[x > 0].shape[0]))
        with pytest.raises(ValueError, match=r"from_data.py:\d+: a size comes from inside a branch"):
            paddle.zeros(sizes)


def test_the_gradient_of_a_loop_is_exported(tmp_path):
    def gradient(x):
        x.stop_gradient = False
        return paddle.grad(DIFFERENTIABLE["growing"](x)[0].sum(), x)

    predictor = exported(gradient, tmp_path)
    assert_same(
        [[y.numpy() for y in predictor.run([paddle.to_tensor(x)])] for x in INPUTS], eagerly(gradient)
    )
