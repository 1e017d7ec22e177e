"""`data_ptr`: what lies at the address, and for how long."""

import copy
import ctypes
import gc
import weakref

import numpy as np
import pytest

from oarlock import paddle

GRID = np.arange(90_000, dtype="float32").reshape(300, 300)


def at(address, like):
    return np.frombuffer(ctypes.string_at(address, like.nbytes), like.dtype).reshape(like.shape)


def churn():
    """Takes whatever memory has been freed, and writes over it."""
    gc.collect()
    return [paddle.to_tensor(-np.ones_like(GRID)) for _ in range(8)], [-np.ones_like(GRID) for _ in range(8)]


@pytest.mark.parametrize(
    "make",
    [
        lambda x: x,
        lambda x: x + 1,
        lambda x: x.T,
        lambda x: x.T + 1,
        lambda x: x[3:5],
        lambda x: x[:2, ::7] + 1,
    ],
)
def test_the_elements_stay_while_the_tensor_is_used(make, each_tier):
    x, wanted = make(paddle.to_tensor(GRID)), make(GRID)
    address = x.data_ptr()
    assert np.array_equal(x.clone().add_(x), 2 * wanted)
    assert np.array_equal(np.from_dlpack(x), wanted)
    churn()
    assert np.array_equal(at(address, wanted), wanted)


def test_a_view_outlasts_writes_to_the_rest_of_its_base(each_tier):
    base = paddle.to_tensor(GRID)
    row = base[7]
    address = row.data_ptr()
    assert address == base.data_ptr() + GRID[:7].nbytes
    for n in range(3):
        base[n] = 0
        assert row.tolist() == GRID[7].tolist()
    churn()
    assert np.array_equal(at(address, GRID[7]), GRID[7])


def test_only_tensors_that_share_memory_share_an_address():
    x = paddle.to_tensor(GRID)
    sharing, copies = [x, x.detach(), x.flatten()], [x.clone(), copy.deepcopy(x), paddle.to_tensor(x)]
    assert len({y.data_ptr() for y in sharing}) == 1
    assert len({y.data_ptr() for y in (x, *copies)}) == 4
    assert paddle.from_dlpack(array := GRID.copy()).data_ptr() == array.ctypes.data
    assert paddle.zeros([0, 3]).data_ptr() == paddle.Tensor().data_ptr() == 0


def test_an_address_holds_no_memory_after_a_write():
    x = paddle.to_tensor(GRID)
    x.data_ptr()
    former = weakref.ref(x._cell.value)
    x.set_value(GRID + 1)
    assert former() is None
    assert np.array_equal(at(x.data_ptr(), GRID), GRID + 1)
