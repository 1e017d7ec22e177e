"""Image functions in exports whose batch and image sizes are unknown."""

import numpy as np
import pytest

from oarlock import paddle
from oarlock.paddle.nn import functional as F
from oarlock.paddle.static import InputSpec


def warped(x):
    theta = x.mean([2, 3])[:, None].tile([1, 2, 1])
    return F.grid_sample(x, F.affine_grid(theta, paddle.shape(x), False), padding_mode="border")


def through_volumes(x):
    volume, weight = x[:, None].moveaxis(2, 4), paddle.arange(8.0).reshape([1, 1, 2, 2, 2]) / 8
    y = F.conv3d_transpose(F.conv3d(volume, weight, stride=2, padding="SAME"), weight, stride=2)
    return F.adaptive_max_pool3d(F.avg_pool3d(y, 2, 1, 1), [3, 2, 2])


FUNCTIONS = {
    "warping": warped,
    "volumes": through_volumes,
    "bicubic": lambda x: F.interpolate(x, scale_factor=1.5, mode="bicubic"),
    "antialias": lambda x: F.interpolate(x, [3, 4], mode="bilinear", antialias=True),
    "same pooling": lambda x: F.max_pool2d(x, 3, 2, "SAME") + F.avg_pool2d(x, 3, 2, "SAME"),
    "unpooling": lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_mask=True), 2, output_size=x.shape),
    "padding to a multiple": lambda x: F.pad(x, [0, -x.shape[3] % 4, 0, -x.shape[2] % 4], "reflect"),
    "padding or cropping": lambda x: F.pad(x, [0, 7 - x.shape[3], 0, 0], value=2.0),
    "patches": lambda x: F.pixel_shuffle(F.pixel_unshuffle(F.fold(F.unfold(x, 2), x.shape[2:], 2), 2), 2),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_an_export_holds_for_all_images(name, tmp_path):
    with paddle.device.device_guard("reference"):
        paddle.jit.save(FUNCTIONS[name], tmp_path / "model", [InputSpec([None, 3, None, None])])
        loaded = paddle.jit.load(tmp_path / "model")
        for shape in (1, 3, 6, 8), (2, 3, 10, 6):
            x = paddle.to_tensor(np.random.default_rng(0).standard_normal(shape, "float32"))
            np.testing.assert_allclose(loaded(x).numpy(), FUNCTIONS[name](x).numpy(), 1e-4, 1e-5, strict=True)
