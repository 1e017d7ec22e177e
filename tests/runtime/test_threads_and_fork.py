import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from oarlock import paddle

pytestmark = pytest.mark.usefixtures("always_compile")


def test_threads_share_a_model():
    paddle.seed(0)
    layer = paddle.nn.Linear(96, 80)
    inputs = np.random.default_rng(0).normal(size=(8, 40, 96)).astype("float32")

    def run(x):
        with paddle.no_grad():
            return [layer(paddle.to_tensor(x)).numpy() for _ in range(50)]

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(run, inputs))
    for x, found in zip(inputs, results):
        np.testing.assert_allclose(found, [x @ layer.weight.numpy()] * 50, atol=1e-4)


def test_a_value_pending_in_one_thread_is_usable_in_another():
    doubled = paddle.to_tensor([1.0, 2.0]) * 2
    with ThreadPoolExecutor(1) as pool:
        more = pool.submit(lambda: doubled + 1).result()
    assert (more * doubled).tolist() == [6, 20]


def test_memory_that_another_thread_is_yet_to_read_is_not_overwritten():
    x = paddle.to_tensor([1.0, 2.0])
    with ThreadPoolExecutor(1) as pool:
        doubled = pool.submit(lambda: x * 2).result()
        x.add_(paddle.ones([2]))
        assert x.tolist() == [2, 3]
        assert doubled.tolist() == [2, 4]


def _square(x, results):
    results.put((x @ x).numpy())


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="there is no fork here")
def test_parent_and_child_both_run_after_a_fork():
    x = paddle.ones([128, 128])
    assert (x @ x).numpy().min() == 128
    x = x * 2
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=_square, args=(x, results))
    child.start()
    np.testing.assert_array_equal(results.get(timeout=60), np.full((128, 128), 512))
    child.join()
    assert (x @ x).numpy().min() == 512
