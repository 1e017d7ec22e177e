"""Every way of sorting and selecting gives the stable order."""

import tracemalloc

import numpy as np
import pytest

from oarlock import paddle
from oarlock.devices.cpu.direct import estimates
from oarlock.devices.cpu.direct.kernels import ordering
from oarlock.ops import sorting

SHAPES = [(7,), (3000,), (40, 50), (3, 900), (700, 2, 3), (2, 3, 1100)]


def elements(random, shape, dtype, distinct):
    x = random.integers(-distinct, distinct, shape).astype(dtype)
    if x.dtype.kind == "f" and distinct < 1000:
        odd = random.random(shape) < 0.1
        x[odd] = random.choice([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-42], odd.sum())
    return x


def stable_order(x, axis, descending):
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    return np.argsort(-ranks if descending else ranks, axis, kind="stable")


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "int32", "int64", "float32", "float64"])
@pytest.mark.parametrize("distinct", [2, 300, 2**31])
@pytest.mark.parametrize("way", ["reference", "numpy", "native"])
def test_each_way_gives_the_stable_order(dtype, distinct, way, monkeypatch):
    monkeypatch.setattr(ordering, "_BLOCK", 1000)
    monkeypatch.setattr(estimates, "LOADING", -1 if way == "native" else np.inf)
    argsort = sorting.argsort.reference if way == "reference" else ordering._argsort
    random = np.random.default_rng(distinct)
    for shape in SHAPES:
        x = elements(random, shape, dtype, distinct)
        for axis, length in enumerate(shape):
            for descending in False, True:
                order = stable_order(x, axis, descending)
                assert np.array_equal(argsort(x, axis=axis, descending=descending), order)
                for k in {0, 1, length // 10, length // 4, length}:
                    first = order.take(range(k), axis)
                    found = ordering._argtopk(x, axis=axis, shape=first.shape, descending=descending)
                    assert np.array_equal(found, first)


@pytest.mark.parametrize(("shape", "axis"), [((256, 16384), 1), ((16384, 256), 0), ((1 << 22,), 0)])
def test_topk_needs_little_memory(shape, axis):
    array = np.random.default_rng(0).random(shape, np.float32)
    x = paddle.to_tensor(array)
    x[:2].topk(1, axis).indices.numpy()
    tracemalloc.start()
    try:
        indices = x.topk(5, axis).indices.numpy()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert np.array_equal(np.take_along_axis(array, indices, axis).take(0, axis), array.max(axis))
    assert peak < array.nbytes / 4
