import re

import numpy as np
import pytest

import oarlock
from oarlock import paddle
from oarlock.paddle import inference, nn
from oarlock.paddle.static import InputSpec

F = nn.functional


class Neck(nn.Layer):
    def __init__(self, mode, size, joins):
        super().__init__()
        self.coarse, self.mix = nn.Conv2D(5, 40, 2, stride=2), nn.Conv2D(90 if joins else 40, 7, size)
        self.mode, self.joins = mode, joins

    def forward(self, x):
        coarse = self.coarse(x)
        first, second = (F.interpolate(y, x.shape[2:], mode=self.mode) for y in (coarse, F.relu(coarse)))
        return self.mix(paddle.concat([x, first, x * x, second], 1) if self.joins else first)


@pytest.mark.parametrize(
    ("mode", "size", "joins", "channels"),
    [
        ("nearest", 1, True, {7}),
        ("bilinear", 1, True, {7}),
        ("bilinear", 1, False, {7}),
        ("nearest", 3, True, {40}),
    ],
)
def test_a_pointwise_convolution_comes_before_the_resize(
    mode, size, joins, channels, tmp_path, always_compile
):
    paddle.seed(0)
    layer = Neck(mode, size, joins)
    paddle.jit.save(layer, tmp_path / "neck", [InputSpec([None, 5, None, None])])
    predictor, images = inference.create_predictor(inference.Config(tmp_path)), [(2, 5, 8, 12), (3, 5, 11, 7)]
    for x in map(paddle.randn, images):
        wanted = layer(x).numpy()
        with oarlock.observe() as seen:
            np.testing.assert_allclose(predictor.run([x])[0].numpy(), wanted, atol=1e-5)
        for compilation in seen.compilations:
            assert {*map(int, re.findall(r"\[\w+, (\d+), .*_interp\(", compilation.recorded))} == channels
        assert seen.compilations or x.shape[0] == 3
