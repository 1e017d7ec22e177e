"""Overlapping vectors and requests ahead of time touch only their kernel's own memory."""

import numpy as np

import oarlock
from oarlock import paddle


def test_channels_that_fill_no_vector(guarded, monkeypatch):
    monkeypatch.setattr("oarlock.devices.cpu.optimize.loops._DISTANT_BYTES", 0)
    random = np.random.default_rng(0)
    x, weight = (random.normal(size=shape).astype("float32") for shape in ((2, 37, 30, 33), (43, 37, 3, 3)))
    with oarlock.observe() as seen:
        found = paddle.nn.functional.conv2d(paddle.to_tensor(x), paddle.to_tensor(weight)).numpy()
    (compilation,) = seen.compilations
    assert " overlapping " in compilation.kernels and " prefetched" in compilation.kernels
    windows = np.lib.stride_tricks.sliding_window_view(x.astype("float64"), (3, 3), (2, 3))
    np.testing.assert_allclose(found, np.einsum("nchwij,fcij->nfhw", windows, weight), atol=1e-3)


def test_packing_and_a_residual_request_what_is_far(guarded):
    random = np.random.default_rng(0)
    x, weight, residual = (random.random(shape, "float32") for shape in ((450, 300), (300, 300), (450, 300)))
    for transposed in False, True:
        with oarlock.observe() as seen:
            y = paddle.matmul(*map(paddle.to_tensor, (x, weight)), transpose_y=transposed)
            y = (y + paddle.to_tensor(residual)).numpy()
        np.testing.assert_allclose(y, x @ (weight.T if transposed else weight) + residual, rtol=1e-5)
        pack, product = seen.compilations[0].kernels.split("matmul + add")
        assert " prefetched" in pack and " prefetched" in product
