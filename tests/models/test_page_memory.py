"""A detector's memory is a few of its own feature maps, whatever the page and however wide its filters."""

import tracemalloc

import numpy as np
import pytest

from oarlock import paddle
from oarlock.devices.cpu.native import memory
from oarlock.paddle import inference, nn

CHANNELS = 16


@pytest.mark.parametrize("side", [384, 768])
def test_a_page_takes_a_few_feature_maps(side, each_tier, tmp_path, monkeypatch):
    paddle.seed(0)
    detector = nn.Sequential(
        nn.Conv2D(3, CHANNELS, 3, stride=2, padding=1),
        nn.Conv2D(CHANNELS, CHANNELS, 9, padding=4),  # all its windows at once would be 20 maps
        nn.Upsample(scale_factor=2),
        nn.Conv2D(CHANNELS, CHANNELS, 3, padding=1),  # and these 9
        nn.ReLU(),
        nn.Conv2D(CHANNELS, 1, 1),
    )
    paddle.jit.save(detector, str(tmp_path / "model"), [paddle.static.InputSpec([None, 3, None, None])])
    predictor = inference.create_predictor(inference.Config(str(tmp_path)))
    page = np.random.default_rng(0).standard_normal((1, 3, side, side), np.float32)
    predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(page)
    predictor.run()  # so that the compiler's own memory is not counted

    monkeypatch.setattr(memory, "_pool", memory._Pool())
    memory._arenas.clear()
    tracemalloc.start()
    try:
        predictor.run()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        memory._arenas.clear()  # this one belongs to the pool that is about to go
    maps = peak / (CHANNELS * side * side * 4)
    assert 1 < maps < 5
