"""A loop of kernels stores its results where they are wanted."""

import pytest

import oarlock
from oarlock import paddle


@pytest.mark.parametrize("layer", [paddle.nn.LSTM, paddle.nn.GRU])
def test_the_gradients_of_gates_are_not_copied_to_their_stack(layer, always_compile):
    x = paddle.ones([3, 5, 4])
    x.stop_gradient = False
    with oarlock.observe() as seen:
        paddle.grad(layer(4, 6)(x)[0], x)[0].numpy()
    names = [name.partition(" [")[0] for name in seen.kernels]
    assert any("concat" in name for name in names) and "stack" not in names
