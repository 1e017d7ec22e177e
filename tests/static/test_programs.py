import threading

import numpy as np
import pytest

import oarlock
from oarlock import paddle
from oarlock.paddle import nn, static
from oarlock.paddle.nn import functional as F


def sample(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, "float32")


def network():
    paddle.seed(1)
    return nn.Sequential(
        nn.Conv2D(1, 3, 3, bias_attr=False), nn.BatchNorm2D(3), nn.ReLU(), nn.Flatten(), nn.Linear(12, 2)
    )


def batch(count):
    return {"x": sample(count, 1, 4, 4), "y": sample(count, 2)}


def regression(make_optimizer):
    x, y, model = static.data("x", [None, 1, 4, 4]), static.data("y", [-1, 2]), network()
    loss = F.mse_loss(output := model(x), y)
    tested = static.default_main_program().clone(for_test=True)
    make_optimizer(None).minimize(loss)
    return x, output, loss, tested


def test_values_are_fetched_by_tensor_or_by_name(executor):
    x = static.data("x", [None, 3])
    doubled, rows = (x * 2).name, paddle.shape(x)[0]
    assert (x.shape, paddle.in_dynamic_mode()) == ([-1, 3], False)
    assert "Value(name=x" in repr(x)
    for count in 2, 5, 1:
        feed = {"x": sample(count, 3), "surplus": 0}
        twice, same, size = executor.run(feed=feed, fetch_list=[doubled, ["x", rows]])
        assert (twice.tolist(), same.tolist(), size) == ((feed["x"] * 2).tolist(), feed["x"].tolist(), count)


def adamw(parameters):
    clip = nn.ClipGradByGlobalNorm(0.5)
    return paddle.optimizer.AdamW(0.05, parameters=parameters, weight_decay=0.1, grad_clip=clip)


def momentum(parameters):
    return paddle.optimizer.Momentum(0.05, parameters=parameters, weight_decay=0.01)


@pytest.mark.parametrize("make_optimizer", [adamw, momentum])
def test_training_gives_what_eager_mode_does(executor, make_optimizer):
    _, output, loss, tested = regression(make_optimizer)
    executor.run(static.default_startup_program())
    losses = [executor.run(feed=batch(n), fetch_list=[loss])[0] for n in (4, 4, 6, 4)]
    results = [executor.run(tested, {"x": batch(3)["x"]}, [output])[0] for _ in range(2)]

    paddle.disable_static()
    model = network()
    optimizer = make_optimizer(model.parameters())
    for count, found in zip((4, 4, 6, 4), losses):
        x, y = map(paddle.to_tensor, batch(count).values())
        (wanted := F.mse_loss(model(x), y)).backward()
        optimizer.step()
        optimizer.clear_grad()
        np.testing.assert_allclose(found, wanted.numpy(), 1e-4)
    model.eval()
    for found in results:
        np.testing.assert_allclose(found, model(paddle.to_tensor(batch(3)["x"])).numpy(), 1e-3, 1e-5)


def test_a_scheduled_training_loop_stops_compiling(executor, always_compile):
    schedule = paddle.optimizer.lr.ExponentialDecay(1.0, 0.5)
    weight = static.create_parameter([1], "float32", default_initializer=nn.initializer.Constant(0))
    paddle.optimizer.SGD(schedule).minimize((weight * static.data("x", [None])).sum())
    executor.run(static.default_startup_program())
    for step, wanted in enumerate([-2, -3, -3.5, -3.75]):
        with oarlock.observe() as seen:
            assert executor.run(feed={"x": np.ones(2, "float32")}, fetch_list=[weight])[0] == wanted
        assert step < 2 or not seen.compilations
        schedule.step()


def test_scopes_keep_their_own_parameters_and_optimizer_state(executor):
    _, _, loss, _ = regression(adamw)
    first, second = static.Scope(), static.Scope()
    static.default_startup_program().random_seed = 1

    def steps(scope, count):
        return [executor.run(feed=batch(4), fetch_list=[loss], scope=scope)[0].item() for _ in range(count)]

    for scope in first, second:
        executor.run(static.default_startup_program(), scope=scope)
    whole = steps(first, 4)
    assert whole[3] < whole[0]
    np.testing.assert_allclose(steps(second, 4), whole, 1e-5)
    executor.run(static.default_startup_program(), scope=first)
    np.testing.assert_allclose(steps(first, 4), whole, 1e-5)


def test_training_resumes_from_saved_files(executor, tmp_path):
    _, _, loss, _ = regression(adamw)
    executor.run(static.default_startup_program())
    executor.run(feed=batch(4))
    static.save(static.default_main_program(), tmp_path / "run")
    wanted = [executor.run(feed=batch(4), fetch_list=[loss])[0] for _ in range(3)]
    with static.scope_guard(static.Scope()):
        static.load(static.default_main_program(), tmp_path / "run", executor)
        np.testing.assert_allclose(
            [executor.run(feed=batch(4), fetch_list=[loss])[0] for _ in range(3)], wanted, 1e-5
        )
    nn.Linear(1, 1)
    with pytest.raises(ValueError, match=r"run.pdparams lacks linear_1.w_0"):
        static.load(static.default_main_program(), tmp_path / "run")


def test_an_inference_model_holds_the_trained_values(executor, tmp_path):
    x, output, loss, tested = regression(momentum)
    executor.run(static.default_startup_program())
    executor.run(feed=batch(4))
    static.save_inference_model(tmp_path / "model", [x], [output], executor)
    with pytest.raises(ValueError, match="depend on 'y', which is not in feed_vars"):
        static.save_inference_model(tmp_path / "model", [x], [loss], executor)
    (wanted,) = executor.run(tested, batch(3), [output])
    with static.scope_guard(static.Scope()):
        program, names, outputs = static.load_inference_model(tmp_path / "model", executor)
        assert (names, outputs[0].shape) == (["x"], [-1, 2])
        np.testing.assert_allclose(executor.run(program, batch(3), outputs)[0], wanted, 1e-4, 1e-6)


def test_dropout_draws_anew_in_each_run_and_not_when_testing(executor):
    x = static.data("x", [None])
    results = [F.dropout(x, 0.25), F.dropout(x, 0.25, mode="downscale_in_infer")]
    feed = {"x": np.ones(200, "float32")}
    first, second = (executor.run(feed=feed, fetch_list=results)[0] for _ in range(2))
    assert 20 < (first == 0).sum() < 80
    assert (first != second).any()
    tested = executor.run(static.default_main_program().clone(for_test=True), feed, results)
    assert [set(y) for y in tested] == [{1}, {0.75}]


def test_gradients_of_any_order_have_names(executor):
    x, idle = static.data("x", [None]), static.data("idle", [1])
    x.stop_gradient = idle.stop_gradient = False
    first, none = static.gradients((x**3).sum(), [x, idle])
    (second,) = static.gradients(first, x)
    assert none is None
    assert [y.tolist() for y in executor.run(feed={"x": [1.0, 2.0]}, fetch_list=["x@GRAD", second])] == [
        [3, 12],
        [6, 12],
    ]


def test_append_backward_leaves_out_what_is_frozen(executor):
    layer = nn.Linear(2, 1)
    loss = layer(static.data("x", [None, 2])).sum()
    ((parameter, gradient),) = static.append_backward(loss, no_grad_set={layer.weight.name})
    executor.run(static.default_startup_program())
    assert parameter is layer.bias
    assert executor.run(feed={"x": sample(5, 2)}, fetch_list=[gradient])[0] == 5


def test_parameters_can_be_set_through_the_scope_or_the_layer(executor):
    layer = nn.Linear(1, 1, bias_attr=False)
    y = layer(static.data("x", [1, 1])) + layer.weight.detach() + layer.weight.clone()
    executor.run(static.default_startup_program())
    entry = static.global_scope().find_var(layer.weight.name).get_tensor()
    entry.set(np.float32([[2]]), paddle.CPUPlace())
    assert executor.run(feed={"x": [[1.0]]}, fetch_list=[y])[0] == 6
    layer.weight.set_value(np.float32([[3]]))
    assert executor.run(feed={"x": [[1.0]]}, fetch_list=[y])[0] == 9
    assert np.array(entry) == 3


def test_a_global_variable_carries_over_between_runs(executor):
    count = static.create_global_var([1], 5, "int64", persistable=True)
    doubled = paddle.increment(count) * 2
    executor.run(static.default_startup_program())
    assert [[y.item() for y in executor.run(fetch_list=[count, doubled])] for _ in range(2)] == [
        [6, 12],
        [7, 14],
    ]


def test_programs_run_outside_their_guards_and_share_parameters_by_name(executor):
    built = []
    for gain in 1, 10:
        main, startup = static.Program(), static.Program()
        with static.program_guard(main, startup), paddle.utils.unique_name.guard():
            total = paddle.zeros([1, 2])
            total[:] = static.nn.fc(static.data("x", [1, 3]), 2) * gain
        built.append((main, startup, total))
    executor.run(built[0][1])
    once, tenfold = (executor.run(main, {"x": sample(1, 3)}, [total])[0] for main, _, total in built)
    assert once.any()
    np.testing.assert_allclose(tenfold, once * 10, 1e-5)


def test_the_layer_functions_make_their_own_parameters(executor):
    x = static.nn.conv2d(static.data("x", [None, 2, 6, 6]), 4, 3, act="relu")
    x = static.nn.conv2d_transpose(static.nn.batch_norm(x), 4, output_size=9, stride=2)
    x = static.nn.prelu(static.nn.instance_norm(static.nn.group_norm(x, 2)), "element")
    x = static.nn.fc(
        [static.nn.layer_norm(x), static.nn.embedding(static.data("ids", [None], "int64"), [9, 5])], 3
    )
    shapes = {p.name: p.shape for p in static.default_main_program().all_parameters()}
    assert (shapes["conv2d_transpose_0.w_0"], shapes["fc_0.w_0"], shapes["fc_0.w_1"]) == (
        [4, 4, 3, 3],
        [324, 3],
        [5, 3],
    )
    executor.run(static.default_startup_program())
    assert executor.run(feed={"x": sample(2, 2, 6, 6), "ids": [1, 8]}, fetch_list=[x])[0].shape == (2, 3)


def test_print_runs_though_nothing_uses_it(executor, capsys):
    x = static.data("x", [2])
    x.stop_gradient = False
    static.gradients(static.Print(x, first_n=2, message="seen") * 3, x)
    for turn in range(3):
        executor.run(feed={"x": [turn, 1.0]})
    lines = capsys.readouterr().out.splitlines()
    assert lines[::2] == ["seen x float32 [2] [0. 1.]", "seen x float32 [2] [1. 1.]"]
    assert lines[1::2] == ["gradient of seen x float32 [2] [3. 3.]"] * 2


def test_static_mode_is_for_the_whole_process(executor):
    x, made = static.data("x", [1]), []
    thread = threading.Thread(target=lambda: made.append(x + 1))
    thread.start()
    thread.join()
    assert executor.run(feed={"x": [1.0]}, fetch_list=made)[0] == 2


def test_mistakes_are_named(executor):
    x, sized = static.data("x", [None, 3]), static.data("sized", [None])
    y, ones = nn.Linear(3, 1)(x), paddle.ones(sized.shape)
    for arguments, error, message in [
        (({"x": sample(2, 3)}, [y]), RuntimeError, "'linear_0.w_0' has no value.*start-up program"),
        (({}, [x * 2]), ValueError, "lacks the input 'x'"),
        (({}, [ones]), ValueError, "lacks the input 'sized'"),
        (({"x": sample(2, 4)}, [x]), ValueError, r"'x' must be float32\[-1, 3\], but it is float32\[2, 4\]"),
        (({"x": np.ones((2, 3))}, [x]), ValueError, "but it is float64"),
        (({}, ["nothing"]), ValueError, "no value named 'nothing'"),
    ]:
        with pytest.raises(error, match=message):
            executor.run(None, *arguments)
    with static.program_guard(static.Program()), pytest.raises(ValueError, match="another program"):
        x + 1
    with pytest.raises(RuntimeError, match="call minimize"):
        paddle.optimizer.SGD().step()
    paddle.disable_static()
    with pytest.raises(RuntimeError, match="enable_static"):
        static.data("x", [1])
