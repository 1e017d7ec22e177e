"""Parts of a step run in the workers while Python records the next."""

import contextlib
import itertools
import os
import signal
import sys
import threading
import time

import numpy as np
import pytest

import oarlock
from oarlock import paddle
from oarlock.devices.cpu.run import executable, steps, threads
from oarlock.process import cores, overlap
from oarlock.runtime.execute import tiers
from oarlock.runtime.lazy import parts
from oarlock.runtime.tensor import state

from ..stress.test_interrupts import interrupted
from .test_seams import plan_sizes

pytestmark = pytest.mark.skipif(cores.thread_count() < 2, reason="needs a worker")

WIDTH, DEPTH = 16, 6


@pytest.fixture(autouse=True)
def small_parts(monkeypatch, always_compile):
    """A part is two blocks, however slight their work."""
    for name, calls in {"FIRST_CALLS": 6, "LATER_CALLS": 6, "LAST_CALLS": 1}.items():
        monkeypatch.setattr(parts, name, calls)
    monkeypatch.setattr(parts, "_LEAST", 0)
    monkeypatch.setattr(executable, "_OVERLAPPED_WORK", 0)
    monkeypatch.setattr(steps, "_SHARED_WORK", 1)


class Block(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.linear = paddle.nn.Linear(WIDTH, WIDTH)

    def forward(self, x):
        return x + self.linear(x).tanh()


def model():
    paddle.seed(0)
    net = paddle.nn.Sequential(*[Block() for _ in range(DEPTH)])
    for parameter in net.parameters():
        parameter.numpy()
    return net


def batch(number=0):
    return np.random.default_rng(number).normal(size=(40, WIDTH)).astype("float32")


def expected(net, x):
    for block in net:
        x = x + np.tanh(x @ block.linear.weight.numpy() + block.linear.bias.numpy())
    return x


def infer(net, number=0):
    with paddle.no_grad():
        return net(paddle.to_tensor(batch(number)))


def train(steps=4):
    net, losses = model(), []
    optimizer = paddle.optimizer.Adam(0.01, parameters=net.parameters())
    for number in range(steps):
        (loss := net(paddle.to_tensor(batch(number))).square().mean()).backward()
        optimizer.step()
        optimizer.clear_grad()
        losses.append(loss.item())
    return np.concatenate([losses, *(x.numpy().ravel() for x in net.parameters())])


def unfinished(x):
    """`x + 1`, from a run that has been started and that nobody has waited for."""
    y = x + 1
    paddle.optimizer.SGD(parameters=[]).step()
    assert overlap.running
    return y


def test_a_part_ends_without_the_caller_before_the_next_block_is_recorded():
    net, seen = model(), []

    def look(layer, inputs):
        seen.append(overlap.started - before)
        for _ in range(10_000):  # only against a hang
            if not threads._common.is_going():
                return
            time.sleep(0.001)
        pytest.fail("the workers left the run to the caller")

    for block in net:
        block.register_forward_pre_hook(look)
    before = overlap.started
    np.testing.assert_allclose(infer(net).numpy(), expected(net, batch()), atol=1e-5)
    assert seen == [0, 0, 1, 1, 2, 2]


def test_equal_parts_share_one_compilation_and_rounds_are_cut_alike():
    net, kept = model(), []
    with oarlock.observe() as seen:
        assert plan_sizes(lambda: kept.extend(infer(net, n) for n in range(3))) == [6] * 9
    assert len(seen.compilations) == 1


def test_forward_backward_and_the_update_all_overlap_and_agree_with_one_thread():
    before = overlap.started
    overlapped = train()
    assert overlap.started - before >= 4 * 6
    former, before = cores.set_limit(1), overlap.started
    try:
        alone, net = train(), model()
        assert len(plan_sizes(lambda: infer(net).numpy())) == 1
    finally:
        cores.set_limit(former)
    assert overlap.started == before
    np.testing.assert_allclose(overlapped, alone, atol=1e-4)


def test_results_do_not_depend_on_who_runs_a_part(monkeypatch):
    overlapped = train()
    monkeypatch.setattr(threads, "may_overlap", lambda: False)
    np.testing.assert_array_equal(overlapped, train())


@pytest.mark.parametrize(("name", "seconds"), [("_LEAST", 1.0), ("_MOST", 0.0)])
def test_a_round_is_whole_where_overlap_would_not_gain(monkeypatch, name, seconds):
    net = model()
    monkeypatch.setattr(parts, name, seconds)
    assert plan_sizes(lambda: infer(net).numpy()) == [3 * DEPTH]


def test_slight_calls_after_a_cut_are_still_recorded(set_tiers):
    set_tiers("auto")
    net = model()
    for block in net:
        block.register_forward_pre_hook(lambda _, inputs: inputs[0] * 2)
    assert plan_sizes(lambda: infer(net).numpy()) == [1, 7, 8, 8]  # only the very first runs as it is made


def test_a_part_of_a_large_model_packs_no_weights(monkeypatch):
    monkeypatch.setattr("oarlock.devices.cpu.lower.weights._LARGE_MODEL", 4 * WIDTH * WIDTH * 4)
    monkeypatch.setattr("oarlock.devices.cpu.cache.ScheduleCache.program", lambda *_, near: None)
    monkeypatch.setattr("oarlock.devices.cpu.cache.ScheduleCache.add", lambda *_: None)
    net = model()
    with oarlock.observe() as seen:
        infer(net).numpy()
    assert seen.compilations and not any("(cached)" in x.kernels for x in seen.compilations)


@pytest.mark.parametrize("has_optimizer", [False, True])
def test_parts_keep_no_packed_copy_of_weights_that_are_about_to_change(has_optimizer):
    net = model()
    if has_optimizer:
        paddle.optimizer.SGD(parameters=net.parameters())
    with oarlock.observe() as seen:
        net(paddle.to_tensor(batch())).sum().backward()
        paddle.device.synchronize()
    assert any("(cached)" in x.kernels for x in seen.compilations) != has_optimizer


def test_parts_are_sent_to_the_compiler_when_the_whole_would_be(monkeypatch, set_tiers):
    class OrderedError(Exception):
        pass

    def order(*_):
        raise OrderedError

    def rounds():
        set_tiers("auto")
        net = paddle.nn.Sequential(*model())
        for block, name in zip(net, ["sin", "cos", "abs", "neg", "atan", "erf"]):  # so that the parts differ
            block.register_forward_post_hook(lambda _, __, y, name=name: getattr(y, name)())
        with contextlib.suppress(OrderedError):
            for count in range(1000):  # noqa: B007
                infer(net).numpy()
        return count

    monkeypatch.setattr("oarlock.runtime.execute.background.Order", order)
    monkeypatch.setattr(tiers, "_RECORDING", 2e-4)
    in_parts = rounds()
    monkeypatch.setattr(parts, "_MOST", 0)
    assert 50 < in_parts < 1.1 * rounds() < 500


def test_a_bad_index_names_its_line_and_leaves_the_weights_whole():
    net, table = model(), paddle.nn.Embedding(5, WIDTH)
    whole = paddle.nn.Sequential(table, *net)
    optimizer = paddle.optimizer.SGD(0.1, parameters=whole.parameters())
    weights = [x.numpy() for x in whole.parameters()]
    with pytest.raises((IndexError, ValueError), match=f"test_overlap.py:{sys._getframe().f_lineno + 1}"):
        whole(paddle.to_tensor([1, 7])).sum().backward(), optimizer.step()
    for parameter, before in zip(whole.parameters(), weights):
        np.testing.assert_array_equal(parameter.numpy(), before)
    assert np.isfinite(whole(paddle.to_tensor([1, 4])).numpy()).all()


def in_a_thread(read, y):
    found = []
    (reader := threading.Thread(target=lambda: found.append(read(y)))).start()
    reader.join()
    return found[0]


@pytest.mark.parametrize(
    "read",
    [
        lambda y: y.numpy(),
        np.from_dlpack,
        lambda y: (y * 1).numpy(),
        lambda y: in_a_thread(lambda y: (y * 1).numpy(), y),
    ],
)
def test_whoever_uses_a_result_waits_for_it(read):
    y = unfinished(paddle.to_tensor(batch()))
    np.testing.assert_array_equal(read(y), batch() + 1)
    assert not overlap.running


def test_reading_an_older_value_waits_for_nothing_and_synchronize_for_all():
    older = unfinished(paddle.to_tensor(batch()))
    unfinished(older)
    np.testing.assert_array_equal(older.numpy(), batch() + 1)
    assert overlap.running
    paddle.device.synchronize()
    assert not overlap.running


def test_the_direct_tier_overwrites_no_input_of_a_run_that_goes_on(monkeypatch):
    x = paddle.to_tensor(np.zeros((300, 300), "float32"))
    y = unfinished(x)
    monkeypatch.setattr(tiers, "mode", "never")
    x[-1] = 5
    assert x.numpy()[-1, -1] == 5 and not overlap.running and (y.numpy() == 1).all()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_finds_the_results_of_another_threads_run():
    y = in_a_thread(unfinished, paddle.to_tensor(batch()))
    if (child := os.fork()) == 0:
        try:
            os._exit(0 if np.array_equal(unfinished(y).numpy(), batch() + 1 + 1) else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_threads_that_each_start_runs_get_their_own_results():
    net, found = model(), {}

    def work(number):
        found[number] = [infer(net, number).numpy() for _ in range(30)]

    workers = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    for method in threading.Thread.start, threading.Thread.join:
        for worker in workers:
            method(worker)
    for number in range(4):
        np.testing.assert_allclose(found[number], [expected(net, batch(number))] * 30, atol=1e-5)


def test_ctrl_c_ends_the_wait_for_a_run_and_loses_nothing(monkeypatch):
    y = unfinished(paddle.to_tensor(batch()))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(threads._common, "join", lambda: signal.raise_signal(signal.SIGINT))
        y.numpy()
    assert overlap.running
    np.testing.assert_array_equal(y.numpy(), batch() + 1)


def test_a_process_ends_cleanly_in_the_middle_of_a_run(oarlock_command):
    program = """
        import atexit

        def step():
            global y
            y = x @ x @ x
            paddle.optimizer.SGD(parameters=[]).step()
            print(threads._common.is_going() and ending)

        atexit.register(step)  # it runs after the workers have been stopped
        import paddle
        from oarlock.devices.cpu.run import threads

        x, ending = paddle.ones([1000, 1000]), False
        step()
        ending = True
    """
    done = oarlock_command("run", "ends.py", files={"ends.py": program}, OARLOCK_COMPILE="always")
    assert (done.returncode, done.stdout.split(), done.stderr) == (0, ["False", "False"], "")


def test_a_started_step_is_whole_wherever_it_is_interrupted():
    count, total = paddle.zeros([9000]), paddle.zeros([9000])
    for taken in itertools.count(1):
        count.add_(paddle.ones([9000]))
        state.launch()
        total.add_(count)
        outcome = interrupted(state.launch, taken - 4)  # the first ones compile
        assert count.numpy()[-1] == taken and total.numpy()[-1] == taken * (taken + 1) // 2
        if not outcome:
            break
    assert taken > 30 and not overlap.caller.goes_on
