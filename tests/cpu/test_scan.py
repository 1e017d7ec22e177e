"""Recurrent layers as loops of kernels: where their results go, and the precision of their products."""

import numpy as np
import pytest

import oarlock
from oarlock import paddle
from oarlock.devices.cpu.ir import target


@pytest.mark.parametrize("layer", [paddle.nn.LSTM, paddle.nn.GRU])
def test_the_gradients_of_gates_are_not_copied_to_their_stack(layer, always_compile):
    x = paddle.ones([3, 5, 4])
    x.stop_gradient = False
    with oarlock.observe() as seen:
        paddle.grad(layer(4, 6)(x)[0], x)[0].numpy()
    names = [name.partition(" [")[0] for name in seen.kernels]
    assert any("concat" in name for name in names) and "stack" not in names


@pytest.mark.parametrize("layer", [paddle.nn.LSTM, paddle.nn.GRU, paddle.nn.SimpleRNN])
def test_mixed_precision_halves_the_products_and_not_the_states(layer, each_tier):
    if not target.select().dot(paddle.bfloat16):
        pytest.skip("this processor has no dot product of bfloat16")
    paddle.seed(0)
    cells, x, outcomes = layer(6, 18), paddle.randn([3, 7, 6]), []
    for enable in False, True:
        with oarlock.observe() as seen:
            with paddle.amp.auto_cast(enable, dtype="bfloat16"):
                y = cells(x)[0]
            outcomes.append([z.numpy() for z in (y, *paddle.grad(y, cells.parameters()))])
    for exact, mixed in zip(*outcomes):
        assert mixed.dtype == np.float32
        np.testing.assert_allclose(mixed, exact, atol=0.02 * np.abs(exact).max())
    products = [line for x in seen.compilations for line in x.kernels.splitlines() if "= product(" in line]
    assert all("vdpbf16ps" in line for line in products) and bool(products) == bool(seen.compilations)
