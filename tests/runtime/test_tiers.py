"""When a graph leaves the direct tier, and who compiles it."""

import os
import queue
import sys
import textwrap
import threading

import numpy as np
import pytest

import oarlock
from oarlock import paddle
from oarlock.devices.cpu import compiler
from oarlock.graph import Composite
from oarlock.paddle._core.call import call
from oarlock.runtime.execute import background, histories, tiers

nn, F = paddle.nn, paddle.nn.functional
# With these estimates, work goes through every stage within some ten runs.
HASTY = {"_RUN": 0.25, "_START": 0, "_SWITCH": 1.5}


@pytest.fixture(autouse=True)
def default_tiers(set_tiers):
    set_tiers("auto")


@pytest.fixture
def hasty(monkeypatch):
    for name, value in HASTY.items():
        monkeypatch.setattr(tiers, name, value)


@pytest.fixture
def compiled_here(monkeypatch):
    """The graphs that this process has compiled itself."""
    real, graphs = compiler.compile_graph, []
    monkeypatch.setattr(
        compiler, "compile_graph", lambda graph, *rest: graphs.append(graph) or real(graph, *rest)
    )
    return graphs


def normal(*shape, seed=0):
    return paddle.to_tensor(np.random.default_rng(seed).normal(size=shape).astype("float32"))


def tier_of(work):
    with oarlock.observe() as seen:
        result = work()
    return "compiled" if any(tier == "compiled" for tier, _ in seen.tiers) else "direct", result


def train(steps, width=lambda step: 6):
    """Each step's tier and loss."""
    paddle.seed(1)
    net = nn.Sequential(
        nn.Conv2D(5, 6, 3, weight_attr=nn.initializer.Normal(0, 0.1)), nn.BatchNorm2D(6), nn.GELU(),
        nn.Dropout(0.1), nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Linear(6, 3),
    )  # fmt: skip
    optimizer = paddle.optimizer.Momentum(0.05, parameters=net.parameters())

    def step(number):
        loss = F.cross_entropy(
            net(normal(4, 5, 7, width(number), seed=number)), paddle.to_tensor([0, 1, 2, 0])
        )
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss.item()

    return tuple(zip(*[tier_of(lambda: step(number)) for number in range(steps)]))  # noqa: B023


def test_slight_work_is_never_compiled_and_the_report_says_why():
    with oarlock.observe() as seen:
        assert train(5)[0] == ("direct",) * 5
    assert not seen.compilations
    assert "direct: it has not yet cost enough to repay compiling it" in str(seen)
    assert seen.kernels["conv2d (direct)"].calls == 5


def test_a_helper_compiles_what_recurs_once_and_the_losses_carry_on(hasty, compiled_here, set_tiers):
    with oarlock.observe() as seen:
        found, losses = train(14)
    direct = found.count("direct")
    assert 4 < direct < 11 and found[direct:] == ("compiled",) * (14 - direct)
    assert len(seen.compilations) == 1 and "conv2d_grad" in seen.compilations[0].recorded
    assert seen.tiers["direct", "it is being compiled"] and not compiled_here
    set_tiers("never")
    np.testing.assert_allclose(losses, train(14)[1], rtol=1e-4)


def test_sizes_that_have_varied_are_symbols_in_the_first_compilation(hasty, set_tiers):
    with oarlock.observe() as seen:
        found, losses = train(16, width=lambda step: 12 + step)
    assert found[-4:] == ("compiled",) * 4 and len(seen.compilations) == 1
    set_tiers("never")
    np.testing.assert_allclose(losses, train(16, width=lambda step: 12 + step)[1], rtol=1e-4)


def test_a_seeded_run_repeats_whatever_the_cache_and_the_helper_do(
    hasty, compiled_here, monkeypatch, tmp_path
):
    monkeypatch.setenv("OARLOCK_CACHE_DIR", str(tmp_path))
    first = train(12)
    assert len(set(first[0])) == 2 and train(12) == first
    monkeypatch.setattr(background, "_couriers", [])
    monkeypatch.setattr(sys, "executable", "")  # as in a frozen program
    monkeypatch.setenv("OARLOCK_CACHE_DIR", str(tmp_path / "other"))
    assert train(12) == first and len(compiled_here) == 1


def test_watching_a_run_does_not_change_its_bits(hasty):
    def results():
        paddle.seed(1)
        layer, mask = nn.Linear(64, 8), paddle.to_tensor(np.arange(6400).reshape(100, 64) < 5760)
        batches = (normal(100, 64, seed=seed)[mask].reshape([90, 64]) for seed in range(12))
        return [layer(x.exp().sin()).numpy().tobytes() for x in batches]

    with oarlock.observe() as seen:
        watched = results()
    assert len(seen.compilations) == 1 and results() == watched


def test_seeding_each_step_keeps_a_models_code_and_repeats_its_draws(hasty):
    layer, found, draws = nn.Linear(4, 4), [], set()
    for _ in range(12):
        paddle.seed(3)
        draws.add(paddle.randn([50_000]).numpy().tobytes())
        found.append(tier_of(lambda: layer(normal(2, 4)).numpy())[0])
    assert found[-1] == "compiled" and len(draws) == 1


def test_one_run_that_costs_more_than_compiling_waits_for_it(monkeypatch):
    monkeypatch.setattr(tiers, "price", lambda direct: 3e-4)
    monkeypatch.setattr(tiers, "_PLANNING", 0.0)
    large, small = (paddle.to_tensor(np.ones(count, "float32")) for count in (1 << 22, 1 << 15))
    assert tier_of(lambda: (small * 3).max().item()) == ("direct", 3)
    assert tier_of(lambda: (large * 2).sum().item()) == ("compiled", 1 << 23)


def test_a_fault_of_the_compiler_costs_only_speed(hasty, monkeypatch):
    monkeypatch.setattr(background, "_couriers", [])
    monkeypatch.setattr(sys, "executable", "")
    monkeypatch.setattr("oarlock.devices.cpu.cache.program_for", lambda *_: 1 / 0)
    with pytest.warns(RuntimeWarning, match="compiling it failed with ZeroDivisionError") as warned:
        found, losses = train(16)
    assert len(warned) == 1 and set(found) == {"direct"} and np.isfinite(losses).all()


def test_filters_that_are_set_anew_at_each_step_get_code_for_their_own_layout(hasty):
    conv = nn.Conv2D(5, 6, 3)
    start, optimizer = conv.weight.numpy(), paddle.optimizer.SGD(0.1, parameters=[conv.weight])
    with oarlock.observe() as seen:
        for _ in range(70):
            conv.weight.set_value(start)
            conv(paddle.ones([1, 5, 4, 4])).sum().backward()
            optimizer.step()
            conv.clear_gradients()
            np.testing.assert_allclose(conv.weight.numpy(), start - 0.4, atol=1e-6)
    assert [x.reason for x in seen.compilations][1:] == ["input 1 now has layout=None, not (2, 3, 1, 0)"]


def test_code_is_made_for_the_least_sizes_that_matter(hasty):
    layer = nn.Linear(6, 6)
    with oarlock.observe() as seen:
        for rows in [90, 40] * 6 + [40, 200, 41]:
            assert layer(paddle.ones([rows, 6])).numpy().shape == (rows, 6)
    (history,) = map(histories.of_models.histories.get, histories.of_models.histories.keys())
    assert history.family._variants[0].pattern.sizes == (40, 6) and len(seen.compilations) == 1


def test_a_backward_pass_is_compiled_for_the_images_that_a_compiled_forward_pass_gives(hasty):
    net = nn.Sequential(nn.Conv2D(6, 8, 1), nn.ReLU(), nn.Conv2D(8, 8, 1))
    with oarlock.observe() as seen:
        for _ in range(60):
            loss = net(normal(3, 6, 5, 5)).square().mean()
            loss.item()
            loss.backward()
            net[0].weight.grad.numpy()
            net.clear_gradients(False)
    assert len(seen.compilations) == 2


def test_host_operators_stay_between_compiled_segments(hasty):
    layer = nn.Linear(6, 6)
    weight, bias = layer.weight.numpy(), layer.bias.numpy()
    for rows in range(2, 16):
        x = normal(rows, 6, seed=rows)
        tier, found = tier_of(lambda: layer(layer(x).cumsum(1)).numpy())  # noqa: B023
        np.testing.assert_allclose(found, (x.numpy() @ weight + bias).cumsum(1) @ weight + bias, atol=1e-5)
    assert tier == "compiled"


def test_a_programs_own_operator_is_compiled_in_its_process(hasty, compiled_here):
    twice, layer = Composite("twice", lambda x: x + x), nn.Linear(2, 2)
    for _ in range(12):
        tier, found = tier_of(lambda: call(twice, layer.weight).numpy())
        np.testing.assert_array_equal(found, 2 * layer.weight.numpy())
    assert tier == "compiled" and len(compiled_here) == 1


def test_a_late_error_names_its_line_in_code_from_a_helper(hasty):
    table = nn.Embedding(5, 3)
    assert [tier_of(lambda: table(paddle.to_tensor([1, 4])).numpy())[0] for _ in range(12)][-1] == "compiled"
    with pytest.raises(IndexError, match=r"embedding: index 5 is out of range.*test_tiers\.py"):
        table(paddle.to_tensor([1, 5])).numpy()


def test_a_predictor_never_waits_and_takes_code_when_it_comes(hasty, tmp_path, monkeypatch):
    monkeypatch.setenv("OARLOCK_CACHE_DIR", str(tmp_path))
    net = nn.Sequential(nn.Conv2D(2, 3, 3, 2), nn.Hardswish(), nn.AdaptiveAvgPool2D(1))
    paddle.jit.save(net, tmp_path / "net", [paddle.static.InputSpec([None, 2, None, None])])
    predictor = paddle.inference.create_predictor(paddle.inference.Config(str(tmp_path / "net.json")))
    let_go, orders, deliver = threading.Event(), queue.SimpleQueue(), background._Courier._deliver

    def held_up(courier, order, request):
        orders.put(order)
        assert let_go.wait(120)
        deliver(courier, order, request)

    def answer(side):
        x = normal(2, 2, side, side + 3)
        tier, (y,) = tier_of(lambda: predictor.run([x]))
        np.testing.assert_allclose(
            y.numpy(), F.hardswish(F.conv2d(x, *plain, 2)).mean((2, 3), True), atol=1e-5
        )
        return tier

    plain = [paddle.to_tensor(x.numpy()) for x in net.parameters()]
    monkeypatch.setattr(background._Courier, "_deliver", held_up)
    monkeypatch.setattr(tiers, "repays_planning", lambda *_: False)
    try:
        assert {answer(side) for side in range(9, 29)} == {"direct"}
    finally:
        let_go.set()
    order = orders.get(timeout=120)
    assert order.wait() is not None and answer(30) == answer(17) == "compiled"


PROGRAM = f"""
import os, signal, sys, threading, time
import numpy as np
import oarlock, paddle
from oarlock.runtime.execute import background, histories, tiers

vars(tiers).update({HASTY})
layer = paddle.nn.Linear(3, 3, paddle.nn.initializer.Constant(2))

def run(count):
    for _ in range(count):
        with oarlock.observe() as seen:
            assert layer(paddle.ones([1, 3])).tolist() == [[6] * 3]
    return ("compiled", "its code is ready") in seen.tiers

while not background._couriers:
    run(1)
while (helper := background._couriers[0]._helper) is None:
    time.sleep(0.001)
"""
ENDINGS = {
    "exit": "",
    "killed-helper": "helper.kill(); assert run(10)",
    "ctrl-c": """
        os.setpgid(0, 0)
        signal.signal(signal.SIGINT, lambda *_: None)
        os.killpg(0, signal.SIGINT)
        assert run(10) and "oarlock.devices.cpu.compiler" not in sys.modules
    """,
    "fork": """
        if not (child := os.fork()):
            tiers.History._compile_here = None
            os._exit(0 if run(10) else 1)
        assert run(10) and os.waitpid(child, 0)[1] == 0
    """,
    "fork-when-idle": """
        assert run(10)
        if not os.fork():
            os._exit(0)
        assert threading.active_count() == 1
    """,
    "broken-pipe": """
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        assert run(10)
        helper.kill()
        helper.wait()
        layer.bias = None
        assert run(12)
    """,
    "other-folder": """
        assert run(10)
        background._couriers[0].rest()
        os.mkdir("data")
        os.chdir("data")
        with open("random.py", "w") as file:
            file.write("raise ImportError")
        sys.path[:] = ["", *sys.path]
        layer.bias = None
        tiers.History._compile_here = None
        assert run(12)
    """,
}


@pytest.mark.skipif(os.name != "posix", reason="needs fork and process groups")
@pytest.mark.parametrize("ending", ENDINGS)
def test_the_helper_is_no_burden_to_the_program(ending, oarlock_command):
    program = f"{PROGRAM}\n{textwrap.dedent(ENDINGS[ending])}\nprint(helper.pid)"
    done = oarlock_command(
        "run", "job.py", files={"job.py": program}, OARLOCK_COMPILE="auto", PYTHONWARNINGS="ignore"
    )
    assert (done.returncode, done.stderr) == (0, "")
    with pytest.raises(ProcessLookupError):
        os.kill(int(done.stdout), 0)
