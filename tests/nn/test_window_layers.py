import numpy as np
import pytest
from scipy.signal import correlate2d

from oarlock import paddle
from oarlock.paddle import nn
from oarlock.paddle.nn import functional as F


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype("float32")


def ramp(*shape):
    return paddle.arange(np.prod(shape), dtype="float32").reshape(shape)


def close(tensor, expected):
    np.testing.assert_allclose(tensor.numpy().squeeze(), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("padding", "mode", "sides", "numpy_mode"),
    [
        ("valid", "zeros", 0, "constant"),
        ([1, 2], "zeros", ((1, 1), (2, 2)), "constant"),
        ([1, 0, 2, 3], "zeros", ((1, 0), (2, 3)), "constant"),
        ("SAME", "zeros", ((0, 1), (1, 1)), "constant"),
        (2, "reflect", 2, "reflect"),
        (1, "circular", 1, "wrap"),
    ],
)
@pytest.mark.parametrize("data_format", ["NCHW", "NHWC"])
def test_convolution_padding(padding, mode, sides, numpy_mode, data_format):
    layer = nn.Conv2D(1, 1, 3, 2, padding, padding_mode=mode, data_format=data_format)
    layer.set_state_dict({"weight": noise(1, 1, 3, 3), "bias": np.float32([2])})
    image = noise(6, 7)
    x = image[None, None] if data_format == "NCHW" else image[None, ..., None]
    expected = correlate2d(np.pad(image, sides, numpy_mode), noise(1, 1, 3, 3)[0, 0], "valid")
    close(layer(paddle.to_tensor(x)), expected[::2, ::2] + 2)


def test_transposed_convolution_is_the_adjoint():
    x, weight, y = map(paddle.to_tensor, (noise(2, 4, 10), noise(6, 2, 3), noise(2, 6, 5)))
    settings = {"stride": 2, "padding": 1, "groups": 2}
    expected = (F.conv1d(x, weight, **settings) * y).sum().item()
    close((F.conv1d_transpose(y, weight, output_padding=1, **settings) * x).sum(), expected)
    close((F.conv1d_transpose(y, weight, output_size=10, **settings) * x).sum(), expected)
    with pytest.raises(ValueError, match="output size"):
        F.conv1d_transpose(y, weight, output_size=11, **settings)


def test_a_changed_setting_takes_effect():
    conv, pool, x = nn.Conv2D(1, 1, 1), nn.MaxPool2D(2), ramp(1, 1, 8, 8)
    assert pool(conv(x)).shape == [1, 1, 4, 4]
    conv._stride, pool.stride = [2, 2], 1
    assert pool(conv(x)).shape == [1, 1, 3, 3]


def test_average_pooling_divisors():
    x = ramp(1, 1, 4) + 1
    close(F.avg_pool1d(x, 3, 2, 1), [1.5, 3])
    close(F.avg_pool1d(x, 3, 2, 1, exclusive=False, ceil_mode=True), [1, 3, 2])
    close(F.avg_pool1d(x, 3, 2, "SAME", exclusive=False), [2, 3.5])


def test_pooling_keeps_overhanging_windows():
    assert F.max_pool1d(ramp(1, 1, 5), 2, 2, 1, ceil_mode=True).shape == [1, 1, 4]
    close(F.max_pool2d(ramp(1, 1, 1, 4), 2), [1, 3])


@pytest.mark.parametrize("pool", [nn.MaxPool2D(3, 2, 1, True), nn.AdaptiveMaxPool2D([3, 2], True)])
def test_the_mask_locates_the_maxima(pool):
    image = noise(7, 5)
    peaks, mask = pool(paddle.to_tensor(image[None, None]))
    assert mask.dtype == paddle.int32 and peaks.max().item() == image.max()
    np.testing.assert_array_equal(image.ravel()[mask.numpy()], peaks.numpy())


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"size": [1, 5]}, [0, 0, 1, 1, 2]),
        ({"size": [1, 5], "mode": "bilinear"}, [0, 0.4, 1, 1.6, 2]),
        ({"size": [1, 5], "mode": "bilinear", "align_mode": 1}, [0, 0.6, 1.2, 1.8, 2]),
        ({"size": [1, 5], "mode": "bilinear", "align_corners": True}, [0, 0.5, 1, 1.5, 2]),
        ({"scale_factor": [1, 1.6], "mode": "bilinear", "align_mode": 1}, [0, 0.625, 1.25, 1.875]),
        ({"size": [1, 1], "mode": "bilinear"}, 0),
        ({"size": [1, 2], "mode": "area"}, [0.5, 1.5]),
    ],
)
def test_interpolation_coordinates(settings, expected):
    close(nn.Upsample(**settings)(ramp(1, 1, 1, 3)), expected)


def test_the_order_of_paddings():
    x = ramp(1, 2, 3)
    assert F.pad(x, [1, 0, 0, 0, 0, 2]).shape == [2, 2, 5]
    assert F.pad(x, [1, 0, 0, 2]).shape == [1, 4, 4]
    assert F.pad(x, [1, 0], data_format="NLC").shape == [1, 3, 3]
    close(F.pad(x, [-1, 1], value=9), [[1, 2, 9], [4, 5, 9]])


@pytest.mark.parametrize(
    ("refused", "message"),
    [
        (lambda: nn.Conv2D(3, 4, 1, groups=2), "groups"),
        (lambda: nn.Conv2D(2, 2, 1, padding=[1, 2, 3]), "padding"),
        (lambda: nn.Conv2D(2, 2, 1, data_format="NCL"), "data_format"),
        (lambda: nn.Conv2D(2, 2, 1)(ramp(1, 3, 2, 2)), "channels"),
        (lambda: F.max_pool2d(ramp(2, 2, 2), 2), "4 axes"),
        (lambda: F.max_pool2d(ramp(1, 1, 2, 2), 0), "kernel_size"),
        (lambda: F.interpolate(ramp(1, 1, 2, 2)), "size and scale_factor"),
        (lambda: F.pad(ramp(1, 1, 2), [2, 0], "reflect"), "too wide"),
    ],
)
def test_bad_arguments_are_named(refused, message):
    with pytest.raises(ValueError, match=message):
        refused()
