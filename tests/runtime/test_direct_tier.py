"""The direct tier's memory, and what it does for sizes that it has not seen."""

import tracemalloc

import numpy as np
import pytest

import oarlock
from oarlock import paddle
from oarlock.graph import op
from oarlock.runtime.execute.patterns import SizePattern
from oarlock.runtime.tensor.dispatch import value_of

nn, F = paddle.nn, paddle.nn.functional
LARGE = 1 << 18


@pytest.fixture(autouse=True)
def direct(set_tiers):
    set_tiers("never")


def address(x):
    return value_of(x).read().ctypes.data


def counting(*shape):
    return np.arange(np.prod(shape), dtype="float32").reshape(shape)


def test_a_slight_call_runs_at_once_unless_it_is_part_of_a_model():
    x, layer = paddle.to_tensor([1.0, 2.0]), nn.Linear(2, 2)
    assert value_of(x.exp() + 1).buffer is not None
    assert value_of(layer(x).exp()).buffer is None
    paddle.device.synchronize()
    assert value_of(paddle.to_tensor(counting(LARGE)).exp()).buffer is None


def test_new_sizes_are_not_traced_again(monkeypatch):
    layer, traces = nn.TransformerEncoderLayer(8, 2, 16), []

    def step(length):
        layer(paddle.ones([3, length, 8])).mean().backward()
        return layer.linear1.weight.grad.numpy()

    for length in 19, 21, 23:
        step(length)
    real = op.Op.infer
    monkeypatch.setattr(op.Op, "infer", lambda self, *rest: traces.append(self.name) or real(self, *rest))
    step(29)
    assert traces == []


def test_an_error_at_a_new_size_speaks_of_that_size():
    for rows in 3, 4, 5:
        paddle.matmul(paddle.ones([2, rows]), paddle.ones([rows, 2]))
    with pytest.raises(ValueError, match=r"float32\[2, 6\].*float32\[7, 2\]"):
        paddle.matmul(paddle.ones([2, 6]), paddle.ones([7, 2]))


def test_a_value_that_does_not_fit_its_subscript_is_refused_in_our_words():
    x = paddle.to_tensor([1j, 2j])
    with pytest.raises(ValueError, match=r"complex64\[2\]"):
        x[0] = x


def test_a_pattern_ties_the_sizes_that_change_together():
    pattern = SizePattern((3, 3, 8, 3)).widened((4, 4, 8, 5))
    assert [pattern.values(x) for x in [(6, 6, 8, 2), (6, 7, 8, 2), (6, 6, 9, 2)]] == [[6, 2], None, None]
    assert pattern.widened((6, 7, 8, 6)).values((2, 3, 8, 4)) == [2, 3, 4]


def test_values_are_freed_after_their_last_use():
    x = paddle.to_tensor(counting(LARGE))
    for _ in range(40):
        x = (x + 1).flip(0)
    tracemalloc.start()
    try:
        found = x.numpy()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 5 * found.nbytes
    np.testing.assert_array_equal(found, counting(LARGE) + 40)


def test_writes_are_made_in_place_but_spare_what_was_read_before():
    x = paddle.to_tensor(counting(512, 512))
    before = address(x)
    x[1], x[paddle.to_tensor([2, 2])] = -1.0, -2.0
    x.reshape([-1])[5] = -3.0
    assert address(x) == before
    row = x[7].clone()
    x[7] = 0.0
    doubled = row * 2
    expected = counting(512, 512)
    np.testing.assert_array_equal(doubled.numpy(), expected[7] * 2)
    expected[1], expected[2], expected[0, 5], expected[7] = -1, -2, -3, 0
    np.testing.assert_array_equal(x.numpy(), expected)


@pytest.mark.parametrize("later", ["never", "always"])
def test_a_result_that_shares_its_operands_memory_is_not_written_through(later, set_tiers):
    x = paddle.to_tensor(counting(512, 512)) + 0
    turned, flat = x.T.clone(), x.flatten().clone()
    paddle.device.synchronize()
    set_tiers(later)
    flat[0], turned[0, 1] = -1.0, -2.0
    assert (flat[:2].tolist(), turned[0, :2].tolist()) == ([-1, 1], [0, -2])
    np.testing.assert_array_equal(x.numpy(), counting(512, 512))


def test_a_part_does_not_keep_the_whole_alive():
    part = (paddle.to_tensor(counting(LARGE)) + 1)[:9000]
    found = value_of(part).read()
    assert found.base is None and found[-1] == 9000


@pytest.mark.parametrize("fault", [IndexError, MemoryError])
def test_a_failed_run_undoes_its_writes(fault):
    x = paddle.to_tensor(counting(512, 512))
    x[3] += 1.0
    x[paddle.to_tensor([4])] += 1.0
    _result = x[0, 0].expand([1 << 50]).exp() if fault is MemoryError else x[paddle.to_tensor([512])]
    with pytest.raises(fault):
        paddle.device.synchronize()
    np.testing.assert_array_equal(x.numpy()[:, 0] - counting(512, 512)[:, 0], np.isin(np.arange(512), [3, 4]))


def test_an_optimizer_updates_in_place_unless_the_old_weights_are_held():
    layer = nn.Linear(512, 512, nn.initializer.Constant(1))
    optimizer = paddle.optimizer.Momentum(1.0, 0.5, layer.parameters())

    def step():
        layer(paddle.ones([1, 512])).sum().backward()
        optimizer.step()
        optimizer.clear_grad()

    step()
    before = address(layer.weight)
    step()
    assert address(layer.weight) == before
    old = layer.weight.detach().clone()
    step()
    assert (np.unique(old.numpy()).tolist(), np.unique(layer.weight.numpy()).tolist()) == ([-1.5], [-3.25])


def test_a_large_parameter_is_aligned_for_compiled_code():
    assert {address(nn.Linear(300, n).weight) % 64 for n in range(300, 306)} == {0}


def test_nothing_is_compiled():
    with oarlock.observe() as seen:
        nn.LSTM(3, 4)(paddle.ones([2, 5, 3]))[0].sum().item()
    assert not seen.compilations and ("direct", "OARLOCK_COMPILE is never") in seen.tiers
