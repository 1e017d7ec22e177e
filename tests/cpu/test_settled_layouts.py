"""Filters take their gradient's layout before the first update, so the second step compiles nothing."""

import numpy as np
import pytest

import oarlock
from oarlock import paddle
from oarlock.devices import InputInfo
from oarlock.devices.cpu.device import Cpu
from oarlock.devices.cpu.lower import settling
from oarlock.graph import TensorType, build
from oarlock.graph.dtypes import float32
from oarlock.ops.convolution import conv2d

pytestmark = pytest.mark.usefixtures("always_compile")
nn = paddle.nn


def train(optimizer_name):
    """The reasons for compiling after the first step, and the weights in the end."""
    paddle.seed(0)
    net = nn.Sequential(nn.Conv2D(6, 8, 3), nn.Tanh(), nn.Conv2D(8, 8, 2, groups=8), nn.Conv2D(8, 5, 1))
    optimizer = getattr(paddle.optimizer, optimizer_name)(0.01, parameters=net.parameters())
    x = paddle.randn([2, 6, 7, 7])
    x.numpy()
    for _ in range(2):
        with oarlock.observe() as seen:
            net(x).square().mean().backward()
            optimizer.step()
            optimizer.clear_grad()
    return [compilation.reason for compilation in seen.compilations], [p.numpy() for p in net.parameters()]


@pytest.mark.parametrize("optimizer_name", ["SGD", "AdamW"])
def test_the_second_step_compiles_nothing(optimizer_name):
    assert train(optimizer_name)[0] == []


def test_rearranging_changes_no_weight(monkeypatch, set_tiers):
    with monkeypatch.context() as patch:
        patch.setattr(settling, "settled_layouts", lambda graph, infos: {})
        _, expected = train("Momentum")
    set_tiers("always")
    for found, wanted in zip(train("Momentum")[1], expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-6)


def test_a_part_that_only_reads_trained_filters_is_compiled_for_their_later_layout():
    def convolved(x, weight):
        return conv2d(x, weight, groups=1, strides=(1, 1), dilations=(1, 1), paddings=((0, 0), (0, 0)))

    graph = build(convolved, [TensorType(float32, shape) for shape in [(2, 5, 6, 6), (7, 5, 3, 3)]])
    for trained, layouts in (True, {1: (2, 3, 1, 0)}), (False, {}):
        infos = [InputInfo(), InputInfo(parameter=True, trained=trained)]
        assert Cpu().settled_layouts(graph, infos) == layouts
