"""Whatever reads or writes a program's weights meets those that the device has trained."""

import numpy as np
import pytest

from oarlock import paddle
from oarlock.paddle import static

X = np.float32([2])


def slope():
    """Each step takes 2 from the weight, which starts at 0."""
    zero = paddle.nn.initializer.Constant(0)
    loss = (
        static.data("x", [1]) * static.create_parameter([1], "float32", "w", default_initializer=zero)
    ).sum()
    paddle.optimizer.SGD(1.0).minimize(loss)
    return [loss]


@pytest.fixture
def model(built, place):
    model = built(slope, place)
    assert [model.run(x=X)[0] for _ in range(2)] == [0, -4]
    return model


def test_a_save_holds_the_trained_weights(model, tmp_path):
    with static.scope_guard(model.scope):
        static.save(model.main, tmp_path / "model")
    assert static.load_program_state(tmp_path / "model")["w"] == -4
    assert model.run(x=X)[0] == -8


def test_an_export_holds_the_trained_weights(model, tmp_path):
    with static.scope_guard(model.scope):
        static.save_inference_model(
            tmp_path / "model", model.main.var("x"), model.main.var("w"), None, program=model.main
        )
    paddle.disable_static()
    assert paddle.jit.load(tmp_path / "model")(paddle.to_tensor(X)).item() == -4


def test_the_device_takes_up_weights_that_are_loaded_later(model):
    model.main.set_state_dict({"w": np.float32([10])}, model.scope)
    assert model.run(x=X)[0] == 20


def test_plain_runs_and_compiled_ones_may_take_turns(model):
    assert [model.plain(x=X)[0], model.run(x=X)[0], model.plain(x=X)[0]] == [-8, -12, -16]


def test_a_second_compiled_program_follows_the_training(model, place):
    strategy = static.IpuStrategy()
    strategy.set_graph_config(is_training=False)
    judge = static.IpuCompiledProgram(model.main, model.scope, strategy).compile(["x"], ["w"])
    for weight in -4, -6:
        assert static.Executor(place).run(judge, {"x": X}, ["w"])[0] == weight
        model.run(x=X)
