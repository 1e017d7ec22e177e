"""Every way to run a captured graph goes through a `Function`, and so skips the model's Python."""

import copy

import numpy as np
import pytest

import oarlock
from oarlock import paddle
from oarlock.paddle import nn, static
from oarlock.runtime.capture.function import Function
from oarlock.runtime.execute import calls
from oarlock.runtime.tensor import tracing
from oarlock.runtime.tensor.base import wrap
from oarlock.runtime.tensor.dispatch import value_of

X = np.arange(8, dtype="float32").reshape(2, 4)


class Net(nn.Layer):
    """`cumsum` runs on the host, and cuts the plan in two."""

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 3)

    def forward(self, x):
        return self.second(self.first(x).tanh().cumsum(1))


@pytest.fixture
def saved(tmp_path):
    net = Net()
    paddle.jit.save(net, tmp_path / "net", [static.InputSpec([None, 4], name="x")])
    return net, str(tmp_path / "net")


def in_static_mode(build):
    program = static.Program()
    paddle.enable_static()
    try:
        with static.program_guard(program, startup := static.Program()):
            found = build(program)
        static.Executor().run(startup)
        return found
    finally:
        paddle.disable_static()


def predictor(net, prefix):
    made = paddle.inference.create_predictor(paddle.inference.Config(f"{prefix}.json", f"{prefix}.pdiparams"))
    return lambda x: made.run([paddle.to_tensor(x)])[0].numpy()


def translated_layer(net, prefix):
    layer = paddle.no_grad()(paddle.jit.load(prefix))
    return lambda x: layer(paddle.to_tensor(x)).numpy()


def loaded_program(net, prefix):
    program, _, fetches = in_static_mode(lambda _: static.load_inference_model(prefix, static.Executor()))
    return lambda x: static.Executor().run(program, {"x": x}, fetches)[0]


def program(net, prefix):
    built, y = in_static_mode(lambda built: (built, net(static.data("x", [None, 4]))))
    return lambda x: static.Executor().run(built, {"x": x}, [y])[0]


def ipu_program(net, prefix):
    built, y = in_static_mode(lambda built: (built, net(static.data("x", [2, 4]))))
    strategy = static.IpuStrategy()
    strategy.set_graph_config(is_training=False)
    compiled = static.IpuCompiledProgram(built, ipu_strategy=strategy).compile(["x"], [y.name])
    return lambda x: static.Executor().run(compiled, {"x": x}, [y.name])[0]


@pytest.fixture
def dispatched(monkeypatch):
    """The operators that are dispatched, whether they are recorded or traced."""
    seen, record = [], tracing.Trace.record

    class Watched(dict):
        def get(self, key):
            seen.append(key[0].name)
            return super().get(key)

    monkeypatch.setattr(calls, "known", Watched())
    monkeypatch.setattr(tracing.Trace, "record", lambda *args: seen.append(args[1].name) or record(*args))
    return seen


@pytest.mark.parametrize("runner", [predictor, translated_layer, loaded_program, program, ipu_program])
def test_a_later_run_dispatches_no_operator(runner, saved, dispatched):
    with static.scope_guard(static.Scope()):
        run, wanted = runner(*saved), saved[0](paddle.to_tensor(X + 1)).numpy()
        dispatched.clear()
        run(X), run(X)
        assert "tanh" in dispatched
        dispatched.clear()
        np.testing.assert_allclose(run(X + 1), wanted, 1e-5, 1e-6)
    assert dispatched == []


def test_the_segments_around_a_host_operator_serve_every_size(saved, each_tier):
    run = predictor(*saved)
    run(X)
    batches = [np.ones((rows, 4), "float32") for rows in (3, 17)]
    with oarlock.observe() as seen:
        found = [run(x) for x in batches]
    assert not seen.compilations
    for x, y in zip(batches, found):
        np.testing.assert_allclose(y, saved[0](paddle.to_tensor(x)).numpy(), 1e-5, 1e-6)


def test_a_loaded_layer_sees_new_weights_and_can_be_copied(saved):
    layer, x = paddle.jit.load(saved[1]), paddle.to_tensor(X)
    with paddle.no_grad():
        before = layer(x)
        twin = copy.deepcopy(layer)
        for weight in layer.parameters():
            weight.zero_()
        assert not layer(x).any()
        np.testing.assert_array_equal(twin(x).numpy(), before.numpy())


def counting(inputs, held):
    return [held[0].add_(inputs[0]).sum()]


def test_state_is_overwritten_in_place_only_if_nothing_else_holds_it(always_compile):
    function, total, step = Function(counting), paddle.zeros([64]), value_of(paddle.ones([64]))
    function([step], [total])
    address = value_of(total).buffer.address
    function([step], [total])
    assert value_of(total).buffer.address == address
    held = value_of(total)
    assert function([step], [total])[0].to_numpy() == 3 * 64
    assert (held.to_numpy()[0], total[0].item()) == (2, 3)


def test_a_failed_check_leaves_the_state_alone(always_compile):
    function = Function(lambda inputs, held: [held[0].add_(held[0].gather(inputs[0])).sum()])
    total = paddle.ones([4])
    with pytest.raises(IndexError, match="gather: index 9 is out of range"):
        function([value_of(paddle.full([4], 9, "int64"))], [total])
    assert total.tolist() == [1] * 4


def test_a_constant_that_is_given_out_cannot_be_overwritten(always_compile):
    constant = paddle.to_tensor(np.ones(64, "float32"))
    function = Function(lambda inputs, held: [constant])
    for _ in range(2):
        given = wrap(function([])[0])
        assert given.add_(paddle.ones([64])).tolist() == [2] * 64


class LastStep(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.lstm = paddle.nn.LSTM(4, 3)

    def forward(self, x):
        return self.lstm(x)[0][:, -1]


def test_an_exported_loop_of_open_length_is_traced(tmp_path):
    model = LastStep()
    paddle.jit.save(model, tmp_path / "last", [paddle.static.InputSpec([None, None, 4])])
    served = paddle.inference.create_predictor(paddle.inference.Config(str(tmp_path / "last.json")))
    for shape in (2, 5, 4), (3, 7, 4):
        x = paddle.to_tensor(np.random.default_rng(0).normal(size=shape).astype("float32"))
        np.testing.assert_allclose(served.run([x])[0].numpy(), model(x).numpy(), atol=1e-5)
    assert served._function.traceable
