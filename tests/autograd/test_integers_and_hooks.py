"""Gradients of integers, and hooks that take no gradient."""

import pytest

from oarlock import paddle


def test_integers_that_ask_for_a_gradient_get_one():
    x, places = paddle.to_tensor([1, 2, 3], stop_gradient=False), paddle.to_tensor([2, 2, 0])
    places.stop_gradient = False
    (x * x * 3).index_select(places).sum().backward()
    assert (x.grad.tolist(), x.grad.dtype, places.grad) == ([6, 0, 36], paddle.int64, None)
    ones = paddle.ones([2], "int32").requires_grad_()
    (ones * 2 + ones.floor()).backward()
    assert ones.grad.tolist() == [2, 2]


def test_hooks_run_after_a_backward_pass():
    x, other, seen = *(paddle.to_tensor(2.0, stop_gradient=False) for _ in range(2)), []
    x._register_backward_hook(lambda: seen.append(x.grad.item()))
    paddle.base.core.eager._add_backward_final_hook(lambda: seen.append("end"))
    for leaf in x, other, x:
        (leaf * 3).backward(paddle.ones([1]))
    assert sorted(seen, key=str) == [3, 6, "end"]


@pytest.mark.parametrize("error", [ValueError, AssertionError])
def test_a_refusal_is_of_each_class_that_paddle_raises(error):
    for bad in lambda: paddle.sin(None), lambda: paddle.linalg.det(paddle.ones([2, 3])):
        with pytest.raises(error):
            bad()
