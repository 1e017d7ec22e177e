"""Winograd's transforms end with an overlapping vector and prefetch, and touch only their own memory."""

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
