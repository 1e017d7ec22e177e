import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose

from oarlock import paddle


def leaf(*values):
    return paddle.to_tensor(values, "float64", stop_gradient=False)


def test_gradients_add_up_until_they_are_cleared():
    x = leaf(1, 2)
    y = x * x
    y.backward()
    (x * 3).backward(paddle.to_tensor([1, 10], "float64"))
    assert (x.grad.tolist(), y.grad) == ([5, 34], None)
    x.clear_grad()
    assert x.grad.tolist() == [0, 0]


def test_a_second_pass_needs_the_graph_retained():
    x = leaf(3)
    y = x * x
    y.backward(retain_graph=True)
    y.backward()
    assert x.grad.item() == 12
    with pytest.raises(RuntimeError, match="retain_graph"):
        y.backward()


def test_grad_leaves_the_graph_for_another_pass():
    x = leaf(3)
    y = x * x
    assert [paddle.grad(y, x, retain_graph=False)[0].item() for _ in range(2)] == [6, 6]
    y.backward()
    assert x.grad.item() == 6


def test_higher_orders():
    x = leaf(0.5, 2)
    y = x.sin() * x
    for _ in range(3):
        (y,) = paddle.grad(y, x, create_graph=True)
    assert_allclose(y.numpy(), -3 * np.sin(x.numpy()) - x.numpy() * np.cos(x.numpy()))
    assert x.grad is None


def test_grad_of_intermediates_and_of_unused_inputs():
    x, unused = leaf(2), leaf(1)
    middle = x * 3
    y = middle * middle + x
    assert [g.item() for g in paddle.grad(y, [middle, x], retain_graph=True)] == [12, 37]
    assert paddle.grad(y, x, retain_graph=True, no_grad_vars=middle)[0].item() == 1
    assert paddle.grad(y, unused, allow_unused=True) == [None]
    with pytest.raises(ValueError, match="input 0 does not lead"):
        paddle.grad(y, unused)


def test_stop_gradient_cuts_only_later_uses():
    x = leaf(1)
    y = x * 2
    early = y * 3
    y.stop_gradient = True
    (early + y * 100 + x.detach()).backward()
    assert x.grad.item() == 6


def test_hooks_replace_gradients_until_removed():
    x = leaf(1)
    y = x * 2
    y.register_hook(lambda g: g * 10)
    y.retain_grads()
    handle = x.register_hook(lambda g: g + 1)
    y.backward(retain_graph=True)
    assert (x.grad.item(), y.grad.item(), handle.remove()) == (21, 10, True)
    y.backward()
    assert x.grad.item() == 41


def test_gradients_follow_writes():
    x, v = leaf(1, 2, 3), leaf(5)
    y = x * 1
    early = y[1:]
    y[:1].scale_(3.0)
    y[2:] = v * v
    (y.sum() + early.sum()).backward()
    assert (x.grad.tolist(), v.grad.item()) == ([3, 2, 0], 20)


def test_a_write_cannot_spoil_a_saved_value():
    x = leaf(2)
    y = x * 1
    z = y * y
    y.zero_()
    z.backward()
    assert x.grad.item() == 4


def test_a_leaf_is_written_only_outside_the_tape():
    x = leaf(1, 2)
    with pytest.raises(ValueError, match="leaf"):
        x[0] = 5
    with paddle.no_grad():
        x[0] = 5
    x.data.add_(1)
    (x * x).backward()
    assert x.grad.tolist() == [12, 6]


def test_the_modes_as_blocks_and_decorators():
    @paddle.set_grad_enabled(False)
    def off():
        return paddle.is_grad_enabled()

    @paddle.no_grad
    def steps():
        yield paddle.is_grad_enabled()

    running = steps()
    assert (off(), next(running), paddle.is_grad_enabled()) == (False, False, True)
    with paddle.no_grad():
        assert paddle.enable_grad()(paddle.is_grad_enabled)() and (leaf(1) * 2).stop_gradient
        elsewhere = []
        thread = threading.Thread(target=lambda: elsewhere.append(paddle.is_grad_enabled()))
        thread.start()
        thread.join()
    with pytest.raises(KeyError), paddle.set_grad_enabled(False):
        raise KeyError
    assert elsewhere == [True] and paddle.is_grad_enabled()


class ScaledCube(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx, x, factor, shift):
        ctx.save_for_backward(x)
        ctx.factor = factor
        return x**3 * factor + shift, "label", x * 2

    @staticmethod
    def backward(ctx, by_cube, by_double):
        (x,) = ctx.saved_tensor()
        return by_cube * 3 * x * x * ctx.factor + by_double * 2, -by_cube  # the sign shows that this ran


def test_a_py_layer_gives_its_own_gradients_to_any_order():
    x, shift = leaf(2), leaf(1)
    cube, label, _ = ScaledCube.apply(x * 1, 5, shift=shift)
    first, by_shift = paddle.grad(cube, [x, shift], create_graph=True)
    assert (cube.item(), label, first.item(), by_shift.item()) == (41, "label", 60, -1)
    assert paddle.grad(first, x)[0].item() == 60


def test_a_py_layer_with_a_wrong_gradient_is_named():
    class Wrong(paddle.autograd.PyLayer):
        forward = staticmethod(lambda ctx, x: x + 1)
        backward = staticmethod(lambda ctx, g: g[:1])

    with pytest.raises(ValueError, match=r"Wrong.backward: gradient 0 .*float64\[2\]"):
        Wrong.apply(leaf(1, 2)).backward()
