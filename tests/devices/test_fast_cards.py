"""The optional parts of the plug-in protocol, on the example's simulator."""

import contextlib
import importlib
import json
import os
import threading
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import oarlock
from oarlock import devices, paddle, testing
from oarlock.paddle import nn
from oarlock.paddle.device import Event, Stream, current_stream, device_guard, stream_guard
from oarlock.plugin import UnsupportedError, example, operator

HERE = Path(__file__).parent


@pytest.fixture(autouse=True)
def cards(abacus, install):
    names = ["Narrow", "Blocking", "Bare", "Brittle", "Compiler"]
    install({name.lower(): f"odd_cards:{name}" for name in names}, HERE)
    install({"released": "released_plug_in:Abacus"}, HERE.parent / "conformance")
    return importlib.import_module("odd_cards")


@pytest.fixture
def traffic(monkeypatch):
    """Counts what a card is asked to copy."""

    def count(name):
        card, seen = devices.find(*devices.registry.parse(name)), Counter()

        def counted(method, kind):
            def call(*given):
                seen["scalar upload" if kind == "upload" and not given[0].ndim else kind] += 1
                return method(*given)

            return call

        for kind in "upload", "download", "copy_from":
            monkeypatch.setattr(card, kind, counted(getattr(card, kind), kind))
        return seen

    return count


@contextlib.contextmanager
def shut(stream):
    """The stream stands still in the block. A call that waits for it fails the test."""
    gate, late = threading.Event(), []
    stream._queue.call(lambda: gate.wait(20) or late.append(True))
    try:
        yield
    finally:
        gate.set()
    assert not late


def training(device):
    """A function that makes one step and gives the loss as a tensor, and the model."""
    with device_guard("cpu"):
        paddle.seed(0)
        layers = nn.Embedding(20, 8), nn.Linear(8, 16), nn.ReLU(), nn.LayerNorm(16), nn.Linear(16, 5)
    model, rng = nn.Sequential(*layers).to(device), np.random.default_rng(0)
    optimizer = paddle.optimizer.AdamW(0.01, parameters=model.parameters())

    def step(change=lambda ids: ids):
        ids, labels = (paddle.to_tensor(rng.integers(count, size=6), place=device) for count in (20, 5))
        loss = nn.functional.cross_entropy(model(change(ids)), labels)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    return step, model


def launches(seen):
    return {name.partition(": ")[2]: time.calls for name, time in seen.kernels.items()}


@pytest.mark.parametrize(
    ("device", "launched", "copied"),
    [
        ("released", 229, {"upload": 2, "scalar upload": 29, "download": 5}),
        ("abacus", 77, {"upload": 2, "download": 1}),
        ("narrow", 77, {"upload": 2, "download": 1}),
    ],
)
def test_what_a_training_step_asks_of_a_card(traffic, no_fallback, device, launched, copied):
    wanted, step = training("reference")[0], training(device)[0]
    for _ in range(3):
        assert step().item() == pytest.approx(wanted().item(), rel=1e-5)
    counts = traffic(device)
    with oarlock.observe() as seen:
        step().item()
    assert (sum(launches(seen).values()), counts) == (launched, copied)


def test_the_released_example_passes_the_checker_unchanged():
    for name in "softmax", "gather", "protocol":
        testing.verify("released", name, "float32")


def test_the_host_runs_steps_ahead_of_the_card():
    (step, _), (wanted, _) = training("abacus"), training("reference")
    with shut(current_stream("abacus")):
        copies = [step().to("cpu", blocking=False) for _ in range(3)]
        event = current_stream("abacus").record_event()
        assert not event.query() and not current_stream("abacus").query()
    assert [x.item() for x in copies] == pytest.approx([wanted().item() for _ in copies], rel=1e-5)
    paddle.device.synchronize("abacus")
    assert event.query() and current_stream("abacus").query()


def test_streams_overlap_and_wait_for_what_they_need():
    with device_guard("abacus"):
        side, x, main = Stream(), paddle.to_tensor([1.0, 2.0]), current_stream()
        with shut(side):
            with stream_guard(side):
                assert current_stream() == side != main
                y = x * 2
            assert (x + 1).tolist() == [2, 3]  # it overtakes
            z = y + 1
            assert not main.record_event().query()
        assert z.tolist() == [3, 5] and current_stream() == main
        with shut(side):
            main.wait_stream(side)
            start = main.record_event()
            assert not start.query()
        (end := Event(enable_timing=True)).record()
        assert start.elapsed_time(end) >= 0 and end.query()


def test_a_write_waits_for_a_reader_on_another_stream():
    with device_guard("abacus"):
        side, x = Stream(), paddle.to_tensor([1.0, 2.0])
        memory = x._cell.value.buffer.memory
        with shut(side):
            with stream_guard(side):
                y = x + 1
            x.scale_(10)
            assert not current_stream().record_event().query()
        assert (y.tolist(), x.tolist()) == ([2, 3], [10, 20]) and x._cell.value.buffer.memory is memory


def test_cards_copy_among_themselves(traffic):
    x = paddle.to_tensor([1.0, 2.0], place="abacus:0", stop_gradient=False)
    first, second = traffic("abacus:0"), traffic("abacus:1")
    with shut(current_stream("abacus:0")):
        y = (x * 2).to("abacus:1")
        (y * y).sum().backward()
    assert first == second == {"copy_from": 1} and x.grad.tolist() == [8, 16]


def test_a_step_updates_weights_where_they_lie_unless_they_are_needed():
    step, model = training("abacus")
    step().item()
    memories, kept = [x._cell.value.buffer.memory for x in model.parameters()], model[1].weight.clone()
    before = kept.numpy()
    step().item()
    assert [x._cell.value.buffer.memory is y for x, y in zip(model.parameters(), memories)].count(False) == 1
    np.testing.assert_array_equal(kept.numpy(), before)


def test_a_result_that_is_only_its_operand_is_not_overwritten():
    x = paddle.to_tensor([1.0, 2.0], place="abacus")
    same, ones = x.expand([2]).clone(), [paddle.ones([], device="abacus") for _ in range(2)]
    paddle.device.synchronize("abacus")
    x.scale_(3), ones[0].scale_(3)
    assert [y.tolist() for y in (x, same, *ones)] == [[3, 6], [1, 2], 3, 1]


def from_floats(ids, card):
    """The host does not know them."""
    return (ids.cast("float32") + paddle.to_tensor([0.0], place=card)).cast("int64")


@pytest.mark.parametrize("device", ["abacus", "narrow", "blocking", "bare"])
@pytest.mark.parametrize("source", [lambda ids, card: ids, from_floats])
def test_a_bad_index_is_refused_and_spoils_no_weight(device, source):
    (step, model), (wanted, _) = training(device), training("reference")
    step().item(), wanted().item()
    before = [x.numpy() for x in model.parameters()]
    for run, place in (step, device), (wanted, "reference"):
        with pytest.raises(IndexError, match=r"embedding: index 2\d is out of range for size 20"):
            run(lambda ids, place=place: source(ids % 10 + 20, place)).item()
    for x, array in zip(model.parameters(), before):
        np.testing.assert_array_equal(x.numpy(), array)


def test_the_host_follows_integers_from_one_graph_to_the_next(traffic):
    with device_guard("abacus"):
        ids, table = paddle.randint(5, 6, [30, 30]), paddle.ones([7, 2])
        paddle.device.synchronize()
        ids.add_(paddle.ones_like(ids))
        paddle.device.synchronize()
        counts = traffic("abacus")
        assert nn.functional.embedding(ids, table).sum().item() == 1800
        with pytest.raises(IndexError, match="index 7 is out of range"):
            nn.functional.embedding(ids + 1, table).numpy()
    assert counts == {"download": 1}


def test_indices_that_the_card_computes_cost_one_flag(traffic):
    (step, _), (wanted, _) = training("abacus"), training("reference")
    counts = traffic("abacus")
    for _ in range(3):
        assert step(lambda ids: from_floats(ids, "abacus")).item() == pytest.approx(wanted().item(), rel=1e-5)
    assert counts["download"] == 2 * 3


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize(
    "compute",
    [
        lambda x: x + x, lambda x: -x - x - 1, lambda x: x * x, lambda x: x * 4, lambda x: abs(-x - x),
        lambda x: x.tile([4]).sum(), lambda x: (x.cast("float32") * 2).cast("int64"), lambda x: x + 2**32,
        lambda x: (-x - x) // -1, lambda x: x << 2, lambda x: x.tile([2]).cumsum(),
        lambda x: paddle.to_tensor([2**31], place=x.place),
    ],
)  # fmt: skip
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_integer_that_does_not_fit_is_an_error(compute, known):
    x = paddle.to_tensor([2**30], place="narrow")
    with pytest.raises(UnsupportedError, match="32 bits"):
        compute(x if known else from_floats(x, "narrow")).numpy()


def test_integers_that_fit_are_exact(no_fallback):
    x = from_floats(paddle.to_tensor([2**30, -(2**30), 3], place="narrow"), "narrow")
    found = paddle.concat(
        [x - 1 + x.abs() // 2 * 2, (x % 7 * 46340).sum(keepdim=True), x.argmax(keepdim=True)]
    )
    assert found.numpy().dtype == np.int64 and found.tolist() == [2**31 - 1, -1, 4, 463400, 0]


def test_random_numbers_need_only_32_bits(no_fallback):
    found = []
    for device in "narrow", "reference":
        paddle.seed(1)
        found.append(nn.functional.dropout(paddle.ones([40], device=device)).tolist())
    assert found[0] == found[1]


def test_a_pattern_is_fused_where_nothing_else_needs_its_parts():
    x, weight, bias = (paddle.randn(shape).to("abacus") for shape in ([2, 3, 4], [4, 5], [5]))
    wanted = x.numpy() @ weight.numpy() + bias.numpy()
    relu, turned = nn.functional.relu, paddle.randn([5, 4]).to("abacus")
    with oarlock.observe() as seen:
        found = relu(bias + x @ weight)
        np.testing.assert_allclose(found.numpy(), wanted.clip(0), atol=1e-5)
    assert launches(seen) == {"abacus_linear_relu": 1}
    for compute in (
        lambda: [y := x @ weight + bias, relu(y)],
        lambda: [relu(paddle.matmul(x, turned, transpose_y=True) + bias)],
        lambda: [(x @ weight + bias).maximum(bias)],
    ):
        with oarlock.observe() as seen:
            [y.numpy() for y in compute()]
        assert "matmul" in launches(seen)


def test_a_compiler_gets_patterns_numbers_and_inputs_to_overwrite(cards):
    x = paddle.to_tensor([1.0, 2.0], place="compiler")
    with oarlock.observe() as seen:
        total, twice = cards.doubled_sum(x, 3)
        x.add_(twice)
        assert (x.tolist(), total.tolist()) == ([9, 12], [4, 5])
    assert cards.Compiler.built[-1] == (["doubled_sum", "add"], 1, [0])
    assert launches(seen) == {"doubled_sum": 1, "add": 1}


@pytest.mark.parametrize("device", ["abacus", "cpu", "reference"])
def test_a_custom_operator_runs_anywhere_with_its_gradient(device, no_fallback):
    x = paddle.to_tensor([-1.0, 2.0], place=device, stop_gradient=False)
    with oarlock.observe() as seen:
        (y,) = paddle._C_ops._run_custom_op("abacus_squared_relu", x, 0.5)
        y.sum().backward()
        assert (y.tolist(), x.grad.tolist()) == ([0, 2], [0, 2])
    assert ("abacus_squared_relu_grad" in launches(seen)) == (device == "abacus")


def test_a_custom_operator_is_exported_as_its_body(tmp_path):
    from oarlock_abacus.fused import abacus_squared_relu

    spec = paddle.static.InputSpec([None], name="x")
    paddle.jit.save(paddle.jit.to_static(lambda x: abacus_squared_relu(x, scale=2.0), [spec]), tmp_path / "m")
    assert "abacus" not in (tmp_path / "m.json").read_text()
    assert paddle.jit.load(tmp_path / "m")(paddle.to_tensor([-1.0, 3.0])).tolist() == [0, 18]


def test_a_custom_primitive_has_a_reference_and_a_rule(cards):
    x = paddle.to_tensor([8.0], stop_gradient=False)
    (y := cards.cube_root(x)).backward()
    assert (y.item(), x.grad.item()) == pytest.approx((2, 1 / 12))


def test_custom_operators_are_refused_with_a_reason():
    def relu(x):
        return x

    with pytest.raises(ValueError, match="relu is Oarlock's own"):
        operator(example((2,)))(relu)
    with pytest.raises(ValueError, match="no plug-in defines an operator named 'none'"):
        paddle._C_ops._run_custom_op("none", paddle.ones([1]))


def test_the_profiler_has_each_kernel_in_its_place(tmp_path):
    x = paddle.to_tensor([1.0], place="abacus")
    with paddle.profiler.Profiler(on_trace_ready=lambda profiler: None) as profiler:
        x.exp().sin().item()
    profiler.export(str(tmp_path / "trace.json"))
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    first, second = (event for event in events if event.get("cat") == "Kernel")
    assert (first["name"], second["name"]) == ("abacus:0: exp", "abacus:0: sin")
    assert 0 < first["dur"] <= second["ts"] - first["ts"] + 1e-3


def test_a_card_tells_its_properties():
    assert paddle.device.get_device_properties("abacus:1").total_memory == 1 << 30
    assert paddle.device.get_device_capability("abacus") == (1, 0)
    with pytest.raises(ValueError, match="released:0 does not report its properties"):
        paddle.device.get_device_properties("released")


def test_the_peak_of_memory_starts_again():
    paddle.ones([9999], device="abacus").sum().item()
    peak = paddle.device.max_memory_allocated("abacus")
    paddle.device.reset_max_memory_allocated("abacus")
    assert paddle.device.max_memory_allocated("abacus") <= peak - 4 * 9999
    with pytest.raises(ValueError, match="released:0 cannot reset"):
        paddle.device.reset_max_memory_allocated("released")


def test_a_failure_never_leaves_wrong_elements_behind():
    x = paddle.to_tensor([1.0], place="brittle")
    y = x.cos() + 1
    for _ in range(2):
        with pytest.raises(TypeError, match="matmul"):
            y.item()
    x.scale_(2)
    y = x.sin()
    with pytest.raises(MemoryError):
        y.item()
    with pytest.raises(RuntimeError, match="while it was overwriting"):
        x.item()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::RuntimeWarning")
def test_a_forked_child_reads_a_tensor_of_the_card():
    x = paddle.to_tensor([1.0], place="abacus") * 7
    if not (child := os.fork()):
        os._exit(int(x.item()))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
