"""Short batches, labels that are set by hand, and float16 arguments in eager mode."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oarlock.paddle.base.compiler import IpuCompiledProgram

from oarlock import paddle
from oarlock.paddle import nn, static

X = np.random.default_rng(0).normal(size=(8, 3)).astype("float32")
SERVING = {"is_training": False, "enable_model_runtime_executor": True, "timeout_ms": 1.0}


def doubled():
    return [static.data("x", [4, 3], "float32") * 2 + static.data("y", [4, 1], "float32")]


@pytest.mark.parametrize(("batches", "rows"), [(1, 1), (1, 4), (2, 5)])
def test_serving_pads_a_short_batch_and_trims_the_fetches(built, batches, rows):
    made = built(doubled, "ipu", **SERVING, batches_per_step=batches)
    (found,) = made.run(x=X[:rows], y=X[:rows, :1])
    assert found.shape == (rows, 3)
    assert_allclose(found, X[:rows] * 2 + X[:rows, :1])


def test_serving_refuses_what_padding_would_change(built):
    with pytest.raises(ValueError, match="depend on the padding"):
        built(lambda: [doubled()[0].mean()], "ipu", **SERVING).run(x=X[:2], y=X[:2, :1])
    with pytest.raises(ValueError, match="one number of rows"):
        built(doubled, "ipu", **SERVING).run(x=X[:2], y=X[:3, :1])
    with pytest.raises(ValueError, match="Unexpected number"):
        built(doubled, "ipu", **SERVING | {"timeout_ms": 0.0}).run(x=X[:2], y=X[:2, :1])
    with pytest.raises(ValueError, match="is_training must be off"):
        built(doubled, "ipu", **SERVING | {"is_training": True})
    with pytest.raises(ValueError, match="enable_model_runtime_executor is off"):
        built(doubled, "ipu", timeout_ms=1.0)


def test_a_label_set_by_hand_stays_and_is_checked(built):
    def body():
        fetches = doubled()
        static.default_main_program().current_block().ops[-1]._set_attr("ipu_index", 2)
        return fetches

    with pytest.raises(ValueError, match="ipu_index 2"):
        built(body, "ipu", num_ipus=2, enable_manual_shard=True)
    last = built(body, "ipu").main.ops[-1]
    assert last.attr("ipu_index") == 2
    with pytest.raises(NotImplementedError, match="cannot set 'axis'"):
        last._set_attr("axis", 0)


def test_a_wrong_feed_list_reports_all_its_faults():
    paddle.enable_static()
    with static.program_guard(main := static.Program()):
        y = static.data("x", [-1, 3], "float32") + 1
    with pytest.raises(ValueError, match=r"tensor z is not found.*needs the input 'x'.*sizes free"):
        IpuCompiledProgram(main).compile(["z"], [y.name])


def test_float16_may_be_fed_where_float32_is_declared():
    model = nn.Linear(3, 2)
    wanted = model(paddle.to_tensor(X)).numpy()
    paddle.jit.to_static(model, [static.InputSpec([8, 3], "float32")])
    paddle.set_device("ipu")
    static.IpuStrategy().set_options({"enable_fp16": True, "is_training": False})
    found = model(X.astype("float16")).numpy()
    assert found.dtype == np.float16
    assert_allclose(found, wanted, atol=5e-3)


def test_a_marked_function_keeps_one_program_for_each_kind_of_input():
    marked = paddle.jit.to_static(paddle.tanh)
    programs = [marked.get_concrete_program(paddle.ones([n]))[0] for n in (2, 3, 2)]
    assert marked.program_cache.concrete_programs() == programs[:2] and programs[2] is programs[0]
    marked.program_cache.clear()
    assert len(marked.program_cache) == 0


def test_an_optimizers_state_is_restored_on_a_card_without_float64():
    paddle.set_device("ipu")
    model = nn.Linear(3, 2)
    first, second = (paddle.optimizer.Adam(parameters=model.parameters()) for _ in range(2))
    model(paddle.to_tensor(X)).mean().backward()
    first.step()
    second.set_state_dict(first.state_dict())
    powers = [x.item() for name, x in second.state_dict().items() if "beta1_pow" in name]
    assert_allclose(powers, [0.81, 0.81], 1e-6)
