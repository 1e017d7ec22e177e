"""The direct tier's threads."""

import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from oarlock.devices.cpu.direct import sharing
from oarlock.devices.cpu.direct.kernels import products
from oarlock.process import cores


@pytest.fixture(autouse=True)
def three_threads(monkeypatch):
    monkeypatch.setattr(cores, "thread_count", lambda: 3)


def blas_threads():
    """NumPy's come first. The order is otherwise arbitrary, and OpenCV brings a BLAS that we leave alone."""
    found = sorted(threadpool_info(), key=lambda x: ("numpy" not in x["filepath"], x["filepath"]))
    return [x["num_threads"] for x in found if x["user_api"] == "blas"]


def test_tasks_run_at_once_with_a_serial_blas_that_is_then_put_back():
    before, together, seen = blas_threads(), threading.Barrier(3, timeout=60), []
    sharing.share(lambda n: (together.wait(), seen.append((n, blas_threads()[0]))), 3)
    assert sorted(seen) == [(0, 1), (1, 1), (2, 1)] and blas_threads() == before


def test_a_workers_error_reaches_the_caller():
    together, caller = threading.Barrier(2, timeout=60), threading.current_thread()

    def task(number):
        together.wait()
        if threading.current_thread() is not caller:
            raise MemoryError("in a worker")

    with pytest.raises(MemoryError, match="in a worker"):
        sharing.share(task, 2)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((37, 5), (5, 3)),
        ((1, 9), (9, 41)),
        ((7, 3, 5), (5, 2)),
        ((2, 1, 3, 5), (11, 5, 4)),
        ((1, 50), (50, 1)),
    ],
)
def test_a_product_in_parts_is_the_whole(left, right, monkeypatch):
    for name in "_SERIAL", "_TASK", "_SHORTEST_PART":
        monkeypatch.setattr(products, name, 2)
    x, y = (np.random.default_rng(0).integers(-9, 9, shape).astype("float32") for shape in (left, right))
    np.testing.assert_array_equal(products.product(x, y), x @ y)
