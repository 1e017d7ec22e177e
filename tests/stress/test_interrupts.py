"""Ctrl-C, wherever it lands, loses nothing and leaves no wrong value."""

import itertools
import os
import signal
import sys
import threading

import numpy as np
import pytest

from oarlock import paddle
from oarlock.devices.cpu.run import executable, threads
from oarlock.graph import SizeScope, TensorType, dtypes, sizes
from oarlock.ops.elementwise import add

pytestmark = [
    pytest.mark.usefixtures("each_tier"),
    pytest.mark.filterwarnings("ignore:Exception ignored in.*generator"),  # Python drops what a close raises
]


def interrupted(work, moment, number=signal.SIGINT):
    """Signals at that one of the moments when Python looks for signals. Gives what was raised, or False."""
    moments = itertools.count()

    def watch(frame, event, argument):
        if event in ("call", "c_return", "return") and next(moments) == moment:
            sys.setprofile(None)
            signal.raise_signal(number)

    try:
        sys.setprofile(watch)
        work()
    except KeyboardInterrupt as error:
        return error  # it holds the frames, as a notebook does
    finally:
        sys.setprofile(None)
    return next(moments) > moment


def test_recording_survives_an_interrupt_at_every_moment():
    x = paddle.to_tensor([1.0, 2.0])
    for moment in itertools.count():
        before, fresh = x * 3, paddle.to_tensor([5.0, 7.0])
        outcome = interrupted(lambda: paddle.clip(fresh * 100 + before, 0.5, 900) * 11, moment)  # noqa: B023
        assert (before * 2 + 1).tolist() == [7, 13] and (fresh - 1).tolist() == [4, 6]
        if not outcome:
            break
    assert moment > 30


def test_sizes_are_still_checked_after_an_interrupt_of_a_type_rule():
    types = [TensorType(dtypes.float32, (2,))] * 2
    for moment in itertools.count():
        outcome, scope = interrupted(lambda: add.infer(types, {}), moment), SizeScope()
        assert sizes.maybe_equal(scope.symbol(), 3) and scope.take_assumptions()
        if not outcome:
            break
    assert moment > 10


@pytest.mark.parametrize("device", ["cpu", "xla"])
def test_a_step_is_taken_whole_wherever_its_run_is_interrupted(device):
    if device == "xla":
        pytest.importorskip("jax")
    size = 9000  # too many to be worked on at the call
    with paddle.device_guard(device):
        count, total = paddle.zeros([size]), paddle.zeros([size])
        for steps in itertools.count(1):
            count.add_(paddle.ones([size]))
            total.add_(count)
            doubled = total * 2
            outcome = interrupted(paddle.device.synchronize, steps - 4)  # the first ones compile
            assert doubled.tolist() == [steps * (steps + 1)] * size
            assert count.tolist() == [steps] * size and (total * 2).tolist() == doubled.tolist()
            if not outcome:
                break
    assert steps > 30


def test_large_writes_and_updates_are_whole_wherever_their_run_is_interrupted():
    table, weight = (
        paddle.zeros([100, 100]),
        paddle.nn.Linear(300, 300, paddle.nn.initializer.Constant(0)).weight,
    )
    optimizer = paddle.optimizer.SGD(1.0, [weight])
    weight.grad = -paddle.ones_like(weight)
    for steps in itertools.count(1):
        table[7] += 1.0
        optimizer._record(optimizer._groups[0], [(weight, weight.grad)])
        outcome = interrupted(paddle.device.synchronize, steps - 4)
        assert table.numpy()[7, 3] == weight.numpy().min() == weight.numpy().max() == steps
        if not outcome:
            break
    assert steps > 30


def test_a_handler_that_saves_the_weights_finds_them_whole():
    x, seen = paddle.zeros([4]), []

    def step():
        x.add_(paddle.ones([4]) * 4 - 3)
        paddle.device.synchronize()

    former = signal.signal(signal.SIGTERM, lambda *_: seen.append((x + 0).tolist()))
    try:
        for steps in itertools.count(1):
            outcome = interrupted(step, steps - 4, signal.SIGTERM)
            assert x.tolist() == [steps] * 4
            if not outcome:
                break
            assert steps < 4 or seen.pop() in ([steps - 1] * 4, [steps] * 4)
    finally:
        signal.signal(signal.SIGTERM, former)
    assert steps > 100


def test_a_long_plan_stops_early_and_its_results_can_still_be_had(monkeypatch, set_tiers):
    set_tiers("always")
    monkeypatch.setattr(executable, "_SEGMENT_WORK", 1)
    run, segments = threads.StepTable.run, []

    def run_and_interrupt(table, *arguments):
        run(table, *arguments)
        segments.append(arguments)
        if len(segments) == 2:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(threads.StepTable, "run", run_and_interrupt)
    x = turn = paddle.to_tensor(np.roll(np.eye(32, dtype="float32"), 1, 0))
    for _ in range(31):
        x = turn @ x
    with pytest.raises(KeyboardInterrupt):
        x.numpy()
    assert len(segments) == 2
    np.testing.assert_array_equal(x.numpy(), np.eye(32))
    assert len(segments) > 30


@pytest.mark.skipif(os.name != "posix", reason="os.kill ends the process elsewhere")
def test_an_endless_loop_can_be_left_and_costs_no_other_value(tmp_path):
    def count_for_ever(x):
        return paddle.static.nn.while_loop(lambda x: x.sum() > 0, lambda x: [x + 1], [x])[0]

    paddle.jit.save(count_for_ever, tmp_path / "endless", [paddle.static.InputSpec([2])])
    model = paddle.jit.load(tmp_path / "endless")
    written = paddle.to_tensor([1.0])
    written.add_(written)
    start = paddle.to_tensor([1.0, 2.0]) * 2
    threading.Timer(1, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        model(start).numpy()
    assert start.tolist() == [2, 4] and written.tolist() == [2]
