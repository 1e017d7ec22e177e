"""What each option does to a compiled program, on each kind of device."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import oarlock
from oarlock import paddle
from oarlock.paddle import nn, static
from oarlock.paddle._ipu import _lowering
from oarlock.paddle._ipu._options import OPTIONS, Effect

REDUCTION = "accumulation_and_replication_reduction_type"
MEAN_STRATEGY = "mean_accumulation_and_replication_reduction_strategy"
SAMPLES = np.random.default_rng(0).normal(size=(48, 5)).astype("float32")


def factors(batches=1, accumulation=1, replicas=1):
    return {
        "batches_per_step": batches,
        "enable_gradient_accumulation": accumulation > 1,
        "accumulation_factor": accumulation,
        "enable_replicated_graphs": replicas > 1,
        "replicated_graph_count": replicas,
    }


def network(optimizer=lambda: paddle.optimizer.Adam(0.05, grad_clip=nn.ClipGradByGlobalNorm(0.5))):
    x = static.data("x", [None, 5])
    loss = (nn.Linear(4, 1)(nn.Linear(5, 4)(x).tanh()) - x[:, :1]).square().mean()
    optimizer().minimize(loss)
    return [loss]


def slope(rate=1.0, factor=1.0):
    """One weight, which starts at 0 and whose gradient is the feed times `factor` squared."""
    weight = static.create_parameter([1], "float32", default_initializer=nn.initializer.Constant(0))
    loss = (weight * static.data("x", [1]) * factor * factor).sum()
    paddle.optimizer.SGD(rate).minimize(loss)
    return [loss]


def floats(*numbers):
    return np.array(numbers, "float32")


@pytest.mark.parametrize(("b", "a", "r"), [(3, 1, 1), (1, 3, 1), (1, 1, 2), (3, 2, 4)])
@pytest.mark.parametrize("mean_strategy", [0, 1])
def test_a_run_is_b_plain_steps_on_batches_a_times_r_as_large(built, place, b, a, r, mean_strategy):
    samples = SAMPLES[: 2 * b * a * r]
    plain = built(network, "cpu")
    losses = [plain.plain(x=batch)[0] for batch in np.split(samples, b)]
    model = built(network, place, micro_batch_size=2, **factors(b, a, r), **{MEAN_STRATEGY: mean_strategy})
    (found,) = model.run(x=samples)
    assert found.shape == tuple(n for n in (b, a, r) if n > 1)
    assert_allclose(found.reshape(b, -1).mean(1), losses, rtol=1e-4)
    for ours, theirs in zip(model.weights(), plain.stored(), strict=True):
        assert_allclose(ours, theirs, atol=2e-5)


def test_fetches_have_the_order_of_their_data(built, place):
    model = built(lambda: [static.data("x", [-1, 2]) * 2], place, micro_batch_size=5, **factors(2, 3, 4))
    feed = np.arange(240, dtype="float32")
    assert_array_equal(model.run(x=feed)[0], feed.reshape(2, 3, 4, 5, 2) * 2, strict=True)
    with pytest.raises(ValueError, match="Unexpected number of input elements"):
        model.run(x=feed[:120])


@pytest.mark.parametrize(("reduction", "weight"), [(0, -10), (1, -2.5), (2, -4)])
def test_the_reduction_combines_gradients(built, place, reduction, weight):
    model = built(slope, place, **factors(1, 2, 2), **{REDUCTION: reduction})
    model.run(x=floats(1, 2, 3, 4))
    assert model.run(x=floats(0, 1, 0, -1))[0][0, 1] == (-6 if reduction == 2 else weight)
    assert model.weights()[0] == weight


def test_a_running_mean_does_not_overflow(built, place):
    for strategy, finite in (0, True), (1, False):
        model = built(slope, place, **factors(1, 2), **{MEAN_STRATEGY: strategy})
        model.run(x=floats(3e38, 3e38))
        assert np.isfinite(model.weights()[0]) == finite


def test_weights_stay_on_the_device_until_they_are_asked_for(built, place):
    model = built(slope, place)
    assert [model.run(x=floats(2))[0] for _ in range(2)] == [0, -4]
    assert model.stored()[0] == 0 and model.weights()[0] == -4


def test_saving_and_compiling_again_resumes_with_the_same_losses(built, place, tmp_path):
    first = built(network, place)
    first.run(x=SAMPLES[0]), first.run(x=SAMPLES[1]), first.weights()
    with static.scope_guard(first.scope):
        static.save(first.compiled.org_program, tmp_path / "model")
    second = built(network, place)
    with static.scope_guard(second.scope):
        static.load(second.main, tmp_path / "model")
    assert [second.run(x=x) for x in SAMPLES[2:6]] == [first.run(x=x) for x in SAMPLES[2:6]]


def test_the_caller_steps_the_scheduler(built, place):
    model = built(lambda: slope(paddle.optimizer.lr.ExponentialDecay(1.0, 0.5)), place, **factors(2))
    for _ in range(2):
        model.run(x=floats(1, 1))
        model.compiled.lr_scheduler.step()
    assert model.weights()[0] == -3


def test_inference_and_evaluation_freeze_the_weights(built, place):
    frozen = built(slope, place, is_training=False)
    assert [frozen.run(x=floats(1))[0] for _ in range(2)] == [0, 0] and frozen.weights()[0] == 0
    model, steady = built(network, place), built(network, place)
    model.run(x=SAMPLES[0]), steady.run(x=SAMPLES[0])
    model.strategy.set_options({"runtime_options.enable_eval": True})
    assert model.run(x=SAMPLES[1]) == model.run(x=SAMPLES[1])
    model.strategy.set_options({"runtime_options.enable_eval": False})
    assert [model.run(x=x) for x in SAMPLES[2:5]] == [steady.run(x=x) for x in SAMPLES[2:5]]


def test_fp16_rounds_every_tensor(built, place):
    def body():
        x = static.data("x", [1])
        return (x + 1024) - 1024, x > 0

    for fp16, wanted in (False, np.float32([0.25])), (True, np.float16([0])):
        found, flag = built(body, place, enable_fp16=fp16).run(x=np.array([0.25], wanted.dtype))
        assert_array_equal(found, wanted, strict=True)
        assert flag.dtype == bool


def test_fp16_trains_every_kind_of_layer_close_to_float32(built, place):
    def body():
        x = nn.BatchNorm2D(4)(nn.Conv2D(1, 4, 3)(static.data("x", [4, 1, 6, 6])))
        x = nn.LayerNorm(16)(nn.Dropout(0.25)(nn.MaxPool2D(2)(x.sigmoid()).flatten(1)))
        x = static.nn.cond(x.sum() < 1e4, lambda: x * 0.5, lambda: x)
        loss = nn.functional.cross_entropy(nn.Linear(16, 3)(x), static.data("label", [4], "int64"))
        paddle.optimizer.Momentum(0.05).minimize(loss)
        return [loss]

    feed = {"x": SAMPLES.ravel()[:144], "label": np.array([0, 1, 2, 0])}
    models = (built(body, place, enable_fp16=fp16, random_seed=1) for fp16 in (False, True))
    wide, half = (np.array([model.run(**feed) for _ in range(4)]) for model in models)
    assert half.dtype == np.float16 and wide[-1] < wide[0]
    assert_allclose(half, wide, atol=0.02)


def test_loss_scaling_saves_a_gradient_from_underflow(built, place):
    for scale, weight in (1.0, 0), (4096.0, -1):
        model = built(lambda: slope(2.0**26, 2.0**-13), place, enable_fp16=True, loss_scaling=scale)
        model.run(x=floats(1))
        assert model.weights()[0] == weight
    plain, scaled = (built(network, place, loss_scaling=scale) for scale in (1.0, 128.0))
    assert_allclose(*([model.run(x=x) for x in SAMPLES[:3]] for model in (plain, scaled)), rtol=1e-5)


def test_half_partials_lose_what_float_ones_keep(built, place):
    def body():
        return [nn.functional.linear(static.data("x", [1, 64]), paddle.ones([64, 1]))]

    feed = np.float16([2048] + [0] * 15 + [1 / 16] * 48)
    for partials, total in ("float", 2052), ("half", 2048):
        assert built(body, place, enable_fp16=True, partials_type_matmuls=partials).run(x=feed)[0] == total


def test_the_seed_gives_a_program_its_own_numbers(built, place):
    def draws(**options):
        model = built(lambda: [paddle.rand([3])], place, **factors(replicas=2), **options)
        paddle.seed(len(seen) + 1)
        seen.append(np.array([model.run()[0] for _ in range(2)]))
        return seen[-1].tolist()

    seen = []
    assert draws(random_seed=5) == draws(random_seed=5) != draws(random_seed=6) and draws() != draws()
    assert len(np.unique(seen[0])) == 12


def test_floating_point_checks_name_the_operator_and_stop_the_update(built, place):
    assert np.isinf(built(lambda: [1 / static.data("x", [1])], place).run(x=floats(0))[0])
    model = built(lambda: slope(factor=1e10), place, enable_floating_point_checks=True)
    with pytest.raises(FloatingPointError, match="multiply_grad gave an infinity or a NaN"):
        model.run(x=floats(1e30))
    model.run(x=floats(1e-20))
    assert_allclose(model.weights()[0], -1, rtol=1e-5)


def test_a_cached_engine_is_read_in_place_of_lowering(built, place, tmp_path, monkeypatch):
    options = {"cache_path": str(tmp_path), "enable_fp16": True, "enable_floating_point_checks": True}

    def losses(**more):
        model = built(network, place, **options | more)
        return [model.run(x=x) for x in SAMPLES[:3]]

    wanted = losses()
    assert not list(tmp_path.iterdir())
    assert losses(enable_engine_caching=True) == wanted
    (file,) = tmp_path.iterdir()
    with monkeypatch.context() as patch:
        patch.setattr(_lowering.Lowering, "_lowered", None)
        assert losses(enable_engine_caching=True) == wanted
    file.write_text(file.read_text().replace("tanh", "exp"))
    assert losses(enable_engine_caching=True) == wanted
    assert losses(enable_engine_caching=True, enable_fp16=False) != wanted


def test_stages_are_drawn_and_progress_is_told(built, place, tmp_path):
    told = []
    options = {"log_dir": str(tmp_path / "logs"), "compilation_progress_total": 50}
    options["compilation_progress_logger"] = lambda *pair: told.append(pair)
    built(network, place, dot_checks=["Fwd0", "Bwd0"], **options)
    drawn = {path.name: path.read_text() for path in (tmp_path / "logs").iterdir()}
    assert {name: "tanh_grad" in text for name, text in drawn.items()} == {
        "Fwd0_main.dot": False, "Bwd0_main.dot": True,
    }  # fmt: skip
    assert told == [(n, 50) for n in range(0, 51, 10)]
    built(network, place, dot_checks=["Final"], first_dot_op=1, final_dot_op=2, dot_op_names=True, **options)
    assert (tmp_path / "logs" / "Final_main.dot").read_text().count('label="tanh.1"') == 1


def test_work_runs_on_the_place_of_the_executor(built, place):
    model = built(slope, place)
    with oarlock.observe() as seen:
        model.run(x=floats(1))
    assert {name.partition(":")[0] for name in seen.kernels} & {"xla", "ipu"} == {place} - {"cpu"}


def test_the_simulator_has_32_bit_integers_and_no_float64(built):
    model = built(lambda: [static.data("x", [1], "int64") * 2**16], "ipu")
    for dtype in "int32", "int64":
        assert_array_equal(model.run(x=np.array([3], dtype))[0], np.int32([3 << 16]), strict=True)
    with pytest.raises(ValueError, match="does not fit in 32 bits"):
        model.run(x=np.array([2**31]))
    with pytest.raises(RuntimeError, match="keeps integers in 32 bits"):
        model.run(x=np.array([2**16]))
    with pytest.raises(RuntimeError, match="float64 is not registered on ipu:0, and it never falls back"):
        built(lambda: [static.data("x", [1]).astype("float64")], "ipu").run(x=floats(1))


def sharded():
    with static.ipu_shard_guard(index=1, stage=2):
        return slope()


@pytest.mark.parametrize(
    ("body", "options", "problem"),
    [
        (slope, {"accumulation_factor": 2}, "enable_gradient_accumulation is off"),
        (slope, {"replicated_graph_count": 2}, "enable_replicated_graphs is off"),
        (slope, factors(1, 2) | {"is_training": False}, "Gradient Accumulation only available when training"),
        (slope, {"batches_per_step": 0}, "at least 1"),
        (slope, {"loss_scaling": 0.0}, "positive"),
        (sharded, factors(3, 2) | {"enable_pipelining": True}, "For pipelining, depth"),
        (sharded, {"enable_manual_shard": True}, "ipu_index 1"),
        (lambda: [static.data("x", [1, None])], {}, "free size"),
    ],
)
def test_options_that_do_not_fit_together_are_refused(built, body, options, problem):
    with pytest.raises(ValueError, match=problem):
        built(body, "ipu", **options)


def test_names_are_checked_and_the_strategy_is_optional(built):
    model = built(slope, "ipu")
    with pytest.raises(ValueError, match="Output tensor y is not found"):
        model.compiler.compile(["x"], ["y"])
    with pytest.raises(ValueError, match="needs the input 'x'"):
        model.compiler.compile([], model.fetches)
    with pytest.raises(TypeError):
        static.IpuCompiledProgram("main")
    compiled = static.IpuCompiledProgram(model.main, model.scope).compile(["x"], model.fetches)
    assert model.executor.run(compiled, {"x": floats(1)}, model.fetches) == [0]


def test_a_model_from_files_can_be_compiled(built, place, tmp_path):
    model = built(lambda: [nn.Linear(5, 2)(static.data("x", [None, 5]))], place)
    with static.scope_guard(model.scope):
        ends = model.main.var("x"), model.main.var(model.fetches[0])
        static.save_inference_model(tmp_path / "m", *ends, model.executor, program=model.main)
    with static.scope_guard(static.Scope()):
        loaded, feeds, fetches = static.load_inference_model(tmp_path / "m", model.executor)
        compiled = static.IpuCompiledProgram(loaded).compile(feeds, [x.name for x in fetches])
        found = model.executor.run(compiled, {"x": SAMPLES[:1]}, fetches)
    assert_allclose(found, model.run(x=SAMPLES[0]), rtol=1e-5)


# What else must be set for an option to matter, and a value for it where its default plus one will not do.
COMPANY = {
    "accumulation_factor": {"enable_gradient_accumulation": True},
    "replicated_graph_count": {"enable_replicated_graphs": True},
    REDUCTION: factors(1, 3),
    MEAN_STRATEGY: factors(1, 3),
    "loss_scaling": {"enable_fp16": True},
    "partials_type_matmuls": {"enable_fp16": True},
    "enable_half_partial": {"enable_fp16": True},
}
VALUES = {MEAN_STRATEGY: 0, "random_seed": 1, "loss_scaling": 2.0**-14, "partials_type_matmuls": "half"}


@pytest.mark.parametrize(
    "name", [x for x in OPTIONS if OPTIONS[x].effect in (Effect.RESULTS, Effect.REFUSED)]
)
def test_every_option_that_would_change_results_does_or_is_refused(built, name):
    def body():
        x = nn.Dropout()(nn.Linear(5, 64)(static.data("x", [None, 5])))
        paddle.optimizer.Adam(0.01).minimize(loss := nn.Linear(64, 8)(x).square().mean())
        return [loss]

    def outcome(**options):
        model = built(body, "ipu", **COMPANY.get(name, {}), **options)
        counts = "micro_batch_size", "batches_per_step", "accumulation_factor", "replicated_graph_count"
        rows = np.prod([*map(model.strategy.get_option, counts)])
        return [
            x.tolist() for x in (*(model.run(x=SAMPLES[n:][:rows])[0] for n in range(3)), *model.weights())
        ]

    option = OPTIONS[name]
    if option.type == "string":
        value = VALUES.get(name) or [*(option.allowed or ["a"])][-1]
    else:
        value = VALUES.get(name, not option.default if option.type == "bool" else option.default + 1)
    if option.effect is Effect.REFUSED or name in ("lr", "is_dynamic"):
        with pytest.raises(NotImplementedError, match=name):
            outcome(**{name: value})
    elif name == "timeout_ms":  # it acts on serving, which has tests of its own
        with pytest.raises(ValueError, match=name):
            outcome(**{name: value})
    else:
        assert outcome(**{name: value}) != outcome()


def test_a_run_raises_for_a_call_that_is_not_fetched(built, place):
    def body():
        x = static.data("x", [2])
        x.gather(static.data("index", [1], "int32"))
        return [x * 2]

    model = built(body, place, is_training=False)
    with pytest.raises(IndexError, match="index 2"):
        model.run(x=floats(1, 2), index=np.int32([2]))
    assert model.run(x=floats(1, 2), index=np.int32([1]))[0].tolist() == [2, 4]
