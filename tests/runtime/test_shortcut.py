"""The shortcut for small calls must record what the general path would."""

import numpy as np
import pytest

import oarlock
from oarlock import paddle
from oarlock.ops import elementwise
from oarlock.runtime.execute import calls
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.shortcut import try_apply


def held(*values, dtype="float32", tracked=False):
    """A tensor that the pending list holds, and on which the usual calls have been made."""
    x = paddle.to_tensor(values, dtype, stop_gradient=not tracked) + 0
    return x + x


@pytest.mark.usefixtures("always_compile")
def test_both_paths_make_the_same_plan():
    def chain():
        x = paddle.to_tensor([1.0, -2.0, 3.0])
        for _ in range(3):
            x = (x * 2 - 0.5).abs() + x
        return x.numpy()

    first = chain()
    with oarlock.observe() as seen:
        calls.known.clear()
        np.testing.assert_array_equal(chain(), first)
        np.testing.assert_array_equal(chain(), [20.5, 20.5, 74.5])
    assert not seen.compilations


def test_it_declines_what_needs_thought():
    x, whole, tracked = held(1.0, 2.0), held(1, 2, dtype="int64"), held(1.0, 2.0, tracked=True)
    assert try_apply(elementwise.add, x, 3) is not None
    for operands in [(whole, 0.5), (x, whole), (x, True), (x, 1 << 70), (x, tracked), (tracked, 1.0)]:
        assert try_apply(elementwise.add, *operands) is None
    with state.autocast(lambda op, operands, attrs: operands):
        assert try_apply(elementwise.add, x, x) is None
    with paddle.no_grad():
        assert try_apply(elementwise.add, x, tracked).tolist() == [4, 8]


def test_a_view_shows_a_write_to_its_base():
    base = held(1.0, 2.0, 3.0)
    view, other = base[1:], held(0.0, 0.0)
    base[2] = 9.0
    assert ((view + other).tolist(), (other + view).tolist()) == ([4, 9], [4, 9])


def test_a_long_chain_is_still_cut(monkeypatch):
    x, pending = held(0.0), state.thread.dispatch.pending
    monkeypatch.setattr(pending, "limit", 10)
    for _ in range(35):
        x = x + 1.0
        assert len(pending.records) < 10
    assert x.item() == 35
