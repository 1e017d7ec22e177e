"""Model files travel in both directions. These tests need `OARLOCK_TEST_PADDLE`."""

import importlib
import os
from pathlib import Path

import numpy as np
import pytest

from oarlock import paddle
from oarlock.paddle.static import InputSpec
from oarlock.paddle.static.nn import cond, while_loop

THOROUGH = os.environ.get("OARLOCK_TEST_STRESS") == "full"
# One model of each family, with the side of its image.
VISION = {
    "LeNet": 28, "alexnet": 224, "vgg11": 32, "resnet18": 64, "resnext50_32x4d": 64, "wide_resnet50_2": 64,
    "mobilenet_v1": 64, "mobilenet_v2": 64, "mobilenet_v3_small": 64, "densenet121": 64, "squeezenet1_1": 96,
    "googlenet": 224, "inception_v3": 139, "shufflenet_v2_swish": 64,
}  # fmt: skip
if not THOROUGH:  # each of the others takes up to a minute to compile, and has much the same operators
    VISION = {
        name: VISION[name] for name in ("LeNet", "resnet18", "mobilenet_v3_small", "shufflenet_v2_swish")
    }
THEIRS = VISION | dict.fromkeys(["encoder", "decoder", "lstm", "padded_lstm", "gru", "flow"], 0)
VARIANTS = [
    ("squeezenet1_0", 96, {"with_pool": False, "num_classes": 4}),
    ("mobilenet_v3_large", 64, {"scale": 0.5, "num_classes": 0}),
    ("googlenet", 96, {"with_pool": False, "num_classes": 0}),
][: None if THOROUGH else 1]
OURS = {"mlp": [784], "resnet18": [3, 64, 64], "mobilenetv2": [3, 64, 64], "transformer": [128, 256]}


def assert_close(found, wanted):
    """To 1e-4 of the largest value, since untrained networks give outputs of any scale."""
    assert not isinstance(found, str), found
    for x, y in zip(found, wanted, strict=True):
        assert (x.dtype, x.shape) == (y.dtype, y.shape)
        np.testing.assert_allclose(x, y, rtol=0, atol=1e-4 * np.abs(y).max())


@pytest.mark.parametrize("name", THEIRS)
def test_their_export_runs_here_and_survives_being_saved_again(name, real_paddle, predict, tmp_path):
    theirs, ours = str(tmp_path / "theirs"), str(tmp_path / "ours")
    samples = real_paddle("export", name, THEIRS[name], theirs)
    paddle.jit.save(paddle.jit.load(theirs), ours)
    for (x, wanted), again in zip(samples, real_paddle("run", [(ours, [x]) for x, _ in samples])):
        assert_close(predict(theirs, x), wanted)
        assert_close(again, wanted)


def test_their_export_of_rarer_operators_runs_here_with_its_gradients(real_paddle, predict, tmp_path):
    prefix, array = str(tmp_path / "rare"), np.random.default_rng(0).standard_normal((2, 4, 4, 4), "float32")
    results, gradients = real_paddle("export_rarer_operators", prefix, array)
    assert_close(predict(prefix, array), results)
    model, x = paddle.jit.load(prefix), paddle.to_tensor(array, stop_gradient=False)
    for y, wanted in zip(model(x), gradients):
        assert_close([paddle.grad(y.sin().sum(), x, retain_graph=True)[0].numpy()], [wanted])


def test_their_export_of_counts_and_ranks_runs_here(real_paddle, predict, tmp_path):
    prefix, array = str(tmp_path / "ranks"), np.random.default_rng(0).uniform(0, 2, (3, 4)).astype("float32")
    results = real_paddle("export_counts_and_ranks", prefix, array)
    for found, wanted in zip(predict(prefix, array), results, strict=True):
        np.testing.assert_allclose(found, wanted, 1e-5, strict=True)


@pytest.mark.parametrize("legacy", [False, True])
def test_their_export_of_a_list_in_a_loop_runs_here(legacy, real_paddle, predict, tmp_path):
    prefix, array = str(tmp_path / "list"), np.random.default_rng(0).standard_normal((4, 3), "float32")
    real_paddle("export_collector", prefix, legacy)
    assert (tmp_path / "list.pdmodel").exists() == legacy
    assert_close(predict(prefix, array), *real_paddle("run", [(prefix, [array])]))


def test_their_quantised_export_runs_here(real_paddle, predict, tmp_path):
    prefix, array = str(tmp_path / "slim"), np.random.default_rng(0).standard_normal((2, 3, 4, 4), "float32")
    real_paddle("export_quantized", prefix, array)
    assert_close(predict(prefix, array), *real_paddle("run", [(prefix, [array])]))


def assert_runs_there(function, tail, real_paddle, prefix):
    paddle.jit.save(function, prefix, [InputSpec([None, *tail])])
    inputs = [np.random.default_rng(n).standard_normal((n, *tail), "float32") + n - 2 for n in (1, 3)]
    wanted = [[y.numpy() for y in as_list(function(paddle.to_tensor(x)))] for x in inputs]
    for found, expected in zip(real_paddle("run", [(prefix, [x]) for x in inputs]), wanted):
        assert_close(found, expected)
    assert_close(real_paddle("load_and_call", prefix, inputs[1:]), wanted[1])


def as_list(result):
    return list(result) if isinstance(result, list | tuple) else [result]


@pytest.mark.parametrize("name", OURS)
def test_our_export_of_a_benchmark_model_runs_there(name, real_paddle, as_paddle, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    model = importlib.import_module("benchmarks.paddle_models").MODELS[name]()
    model.eval()
    assert_runs_there(model, OURS[name], real_paddle, str(tmp_path / name))


@pytest.mark.parametrize(("name", "side", "settings"), [*((*row, {}) for row in VISION.items()), *VARIANTS])
def test_a_vision_model_starts_computes_and_exports_like_theirs(name, side, settings, real_paddle, tmp_path):
    paddle.seed(0)
    model, path = getattr(paddle.vision.models, name)(**settings).eval(), str(tmp_path / "weights.pdparams")
    array = np.random.default_rng(0).standard_normal((1, 1 if name == "LeNet" else 3, side, side), "float32")
    start, options, outputs, gradients = real_paddle("vision_model", name, settings, array, path)

    assert {key: layer.extra_repr() for key, layer in model.named_sublayers() if key in options} == options
    for key, weight in model.state_dict().items():
        first, (deviation, greatest) = weight.numpy(), start[key]
        assert first.std() == pytest.approx(deviation, rel=5 / first.size**0.5), key
        if first.size > 1000 and deviation:  # a uniform distribution ends at 1.73 deviations
            assert (abs(first).max() < 2 * deviation) == (greatest < 2 * deviation), key

    assert model.set_state_dict(paddle.load(path)) == ([], [])
    x = paddle.to_tensor(array, stop_gradient=False)
    found = as_list(model(x))
    sum(y.sum() for y in found).backward()
    assert_close([y.numpy() for y in found], outputs)
    leaves = dict(model.named_parameters(), x=x)
    for key, wanted in gradients.items():
        # By the norm, since rounding flips a few rectifiers.
        assert np.linalg.norm(leaves[key].grad.numpy() - wanted) <= 0.01 * np.linalg.norm(wanted), key

    assert_runs_there(model, array.shape[1:], real_paddle, str(tmp_path / name))


def test_our_export_of_branches_and_loops_runs_there(real_paddle, tmp_path):
    linear = paddle.nn.Linear(4, 4)

    def turn(count, x):
        return count + 1, cond(x.mean() > 0, lambda: paddle.tanh(linear(x)), lambda: x + 0.5)

    def function(x):
        first = cond(x.sum() > 0, lambda: [x * 2, x], lambda: [linear(x), -x])
        count = paddle.zeros([1], "int64")
        return x, x, *first, *while_loop(lambda count, _: count < paddle.shape(x)[0] + 2, turn, [count, x])

    assert_runs_there(function, [4], real_paddle, str(tmp_path / "flow"))


def test_parameters_and_optimizer_state_travel_both_ways(real_paddle, tmp_path):
    with paddle.utils.unique_name.guard():
        model = paddle.nn.Linear(3, 2)
    optimizer, stem = paddle.optimizer.AdamW(0.1, parameters=model.parameters()), str(tmp_path / "run")

    def step():
        model(paddle.ones([4, 3])).square().sum().backward()
        optimizer.step()
        optimizer.clear_grad()
        return model.weight.numpy()

    step()
    paddle.save(model.state_dict(), f"{stem}.pdparams")
    paddle.save(optimizer.state_dict(), f"{stem}.pdopt")
    wanted = [step(), step()][1]
    real_paddle("resume_for_one_step", stem)
    model.set_state_dict(paddle.load(f"{stem}.pdparams"))
    optimizer.set_state_dict(paddle.load(f"{stem}.pdopt"))
    assert_close([step()], [wanted])
