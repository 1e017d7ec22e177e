"""`recompute` and `saved_tensors_hooks`."""

import weakref

import numpy as np
import pytest

from oarlock import paddle
from oarlock.paddle import nn
from oarlock.paddle.distributed.fleet.recompute import recompute_sequential
from oarlock.paddle.distributed.fleet.utils import recompute
from oarlock.runtime.tensor.dispatch import value_of


class Cube(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(ctx, g):
        return 3 * g * ctx.saved_tensor()[0] ** 2


def gradients(run):
    paddle.seed(0)
    model = nn.Sequential(*(x for _ in range(2) for x in (nn.Linear(4, 4), nn.Dropout(0.5), nn.Tanh())))
    Cube.apply(run(model, paddle.randn([3, 4]))).sum().backward()
    return [x.grad.numpy() for x in model.parameters()] + [paddle.rand([2]).numpy()]


@pytest.mark.parametrize(
    "run",
    [
        recompute,
        lambda model, x: recompute(lambda given: model(given["x"][0]), given={"x": [x]}, use_reentrant=False),
        lambda model, x: recompute(lambda x: recompute(model[3:], model[:3](x)), x),
        lambda model, x: recompute_sequential({"segments": 3}, model, x),
    ],
)
def test_recompute_changes_no_gradient_and_no_later_random_number(run):
    for found, wanted in zip(gradients(run), gradients(lambda model, x: model(x)), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-7)


def test_recompute_holds_no_value_from_inside():
    inner = []

    def function(x):
        inner.append(weakref.ref(value_of(y := x.exp())))
        return Cube.apply(y).sin()

    x = paddle.to_tensor([0.5], stop_gradient=False)
    plain, lean = function(x), recompute(function, x)
    assert [held() is None for held in inner] == [False, True]
    first = [paddle.grad(y, x, create_graph=True)[0] for y in (plain, lean)]
    np.testing.assert_allclose(*(y.numpy() for y in first), rtol=1e-6)


def test_recompute_sees_its_arguments_as_they_were():
    x, scale = paddle.to_tensor([1.0], stop_gradient=False), paddle.to_tensor([2.0])
    y = recompute(paddle.multiply, x, scale)
    scale.fill_(7)
    assert paddle.grad(y, x)[0].item() == 2


def test_a_function_that_does_other_work_the_second_time_is_refused():
    turns = iter([paddle.exp, lambda x: x.sin() * x])
    y = recompute(lambda x: next(turns)(x), paddle.to_tensor([1.0], stop_gradient=False))
    with pytest.raises(RuntimeError, match="other work"):
        y.backward()


def test_hooks_hold_what_the_tape_would():
    x, packed = paddle.to_tensor([2.0], stop_gradient=False), []

    def pack(tensor):
        packed.append(tensor.numpy())
        return packed[-1]

    with paddle.autograd.saved_tensors_hooks(pack, lambda array: paddle.to_tensor(array + 1)):
        y = x.log() + Cube.apply(x)
    y.backward()
    assert [array.tolist() for array in packed] == [[2], [2]]
    assert x.grad.item() == pytest.approx(1 / 3 + 27)
