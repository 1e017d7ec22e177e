"""What makes a new plan, and what must not."""

import re

import numpy as np
import pytest

import oarlock
from oarlock import paddle
from oarlock.runtime.execute.bounded import BoundedCache
from oarlock.runtime.lazy import pending

pytestmark = pytest.mark.usefixtures("always_compile")
nn = paddle.nn


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype("float32")


def reasons(seen):
    return [compilation.reason for compilation in seen.compilations]


def test_numbers_slice_starts_and_random_keys_are_operands():
    values = normal(9, 5)
    x = paddle.to_tensor(values)
    with oarlock.observe() as seen:
        for start, factor in enumerate([0.5, 2.0, 2.0, -1.0]):
            noise = paddle.rand([2, 5])
            result = (x[start : start + 2] * factor + 2.0 + noise).numpy()
            np.testing.assert_array_equal(result, values[start : start + 2] * factor + 2 + noise.numpy())
    assert len(seen.compilations) == 1


@pytest.mark.parametrize("read_first", [False, True])
@pytest.mark.parametrize("optimizer_name", ["SGD", "Momentum", "AdamW"])
def test_training_compiles_nothing_from_the_third_step(optimizer_name, read_first):
    paddle.seed(0)
    model = nn.Sequential(
        nn.Conv2D(6, 8, 3, padding=1),
        nn.BatchNorm2D(8),
        nn.ReLU(),
        nn.Dropout(0.1),
        nn.Flatten(),
        nn.Linear(128, 3),
    )
    schedule = paddle.optimizer.lr.CosineAnnealingDecay(0.01, 10)
    optimizer = getattr(paddle.optimizer, optimizer_name)(schedule, parameters=model.parameters())

    def step(number):
        labels = paddle.to_tensor((np.arange(4) + number) % 3)
        loss = nn.functional.cross_entropy(model(paddle.to_tensor(normal(4, 6, 4, 4, seed=number))), labels)
        if read_first:
            loss.item()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        schedule.step()
        return loss.item()

    with oarlock.observe() as first:
        step(0), step(1)
    with oarlock.observe() as later:
        assert np.isfinite([step(number) for number in range(2, 7)]).all()
    assert first.compilations
    assert reasons(later) == []
    assert {tier for tier, _ in later.tiers} == {"compiled"}


def test_a_size_that_changes_becomes_symbolic():
    conv = nn.Conv2D(5, 7, 3, stride=2, padding=1)
    weight = conv.weight.numpy()

    def check(batch, height, width):
        image = normal(batch, 5, height, width)
        with paddle.no_grad():
            y = conv(paddle.to_tensor(image))
            found = y.reshape([batch, 7, -1]).mean(-1).numpy()
        padded = np.pad(image, [(0, 0), (0, 0), (1, 1), (1, 1)])
        windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2, ::2]
        np.testing.assert_allclose(
            found, np.einsum("nchwij,ocij->nohw", windows, weight).mean((2, 3)), atol=1e-5
        )

    conv.bias.numpy()
    with oarlock.observe() as seen:
        for sizes in [(2, 12, 17), (3, 15, 20), (4, 33, 21), (2, 19, 40), (5, 16, 25)]:
            check(*sizes)
    assert len(seen.compilations) == 2
    assert seen.compilations[1].reason.startswith("sizes changed from 2 to 3, 12 to 15, 17 to 20")
    assert "s0" in seen.compilations[1].optimized


def test_sizes_that_were_equal_by_chance_may_part():
    for rows, columns in [(3, 3), (5, 5), (4, 7), (6, 6)]:
        values = normal(rows, columns)
        np.testing.assert_allclose(paddle.to_tensor(values).T.sum(0).numpy(), values.sum(1), atol=1e-5)


def test_the_reason_names_what_changed():
    x = paddle.to_tensor(normal(4, 6))
    with oarlock.observe() as seen:
        x.exp().sum(0).numpy()
        x.exp().sum(1).numpy()
        x.exp().max(1).numpy()
        paddle.to_tensor(np.ones((4, 6))).exp().max(1).numpy()
    assert reasons(seen) == [
        "this graph is new",
        "axis of sum changed from (0,) to (1,)",
        "after 1 equal calls comes max, where an earlier graph had sum",
        "input 0 changed from float32[?, ?] to float64[?, ?]",
    ]


def test_an_observation_shows_graphs_kernels_and_times():
    with oarlock.observe() as seen:
        nn.functional.softmax(paddle.to_tensor(normal(4, 60))).numpy()
    (compilation,) = seen.compilations
    assert "softmax(" in compilation.recorded
    assert "exp(" in compilation.optimized and "softmax(" not in compilation.optimized
    assert "reduce(" in compilation.kernels
    assert all(time.calls == 1 and time.seconds > 0 for time in seen.kernels.values())
    assert re.search(r" 1  max .*\[\d+, 60\] in \d cache tiles", str(seen))


def test_a_result_that_is_dropped_is_never_computed():
    x = paddle.to_tensor(normal(3))
    with oarlock.observe() as seen:
        x.exp()
        (x + x).numpy()
    assert "exp" not in seen.compilations[0].recorded


def test_a_loop_that_never_reads_is_cut_at_the_same_place(monkeypatch):
    monkeypatch.setattr(pending, "_SOFT_CALLS", 10)
    layer, x = nn.Tanh(), paddle.to_tensor(normal(3))
    expected = x.numpy()
    with oarlock.observe() as seen:
        for _ in range(66):
            x, expected = layer(x), np.tanh(expected)
    assert len(seen.compilations) == 1
    assert {time.calls for time in seen.kernels.values()} == {6}
    np.testing.assert_allclose(x.numpy(), expected, rtol=1e-4)


def test_a_dropped_complex_call_leaves_the_other_numbers_in_place():
    paddle.to_tensor([1j]) * 2j
    assert (paddle.to_tensor([1.0]) * 3 + 1).tolist() == [4]


def test_the_cache_forgets_what_was_used_least_recently():
    cache = BoundedCache(8)
    for key in range(100):
        cache.put(key, str(key))
        assert cache.get(0) == "0"
    assert len(cache.keys()) <= 8
    assert cache.get(99) == "99" and cache.get(1) is None
