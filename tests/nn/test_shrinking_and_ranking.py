"""The shrinking activations, the smaller losses, and private names that operator tests call."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from oarlock import paddle
from oarlock.paddle import nn
from oarlock.paddle.nn import functional as F

POINTS = np.array([-2, -1, 0, 1, 1.5])
SHARES = np.array([[0.1, 0.2, 0.7], [0.5, 0.25, 0.25]])


@pytest.mark.parametrize(
    ("layer", "values", "slopes"),
    [
        (nn.Softshrink(1), [-1, 0, 0, 0, 0.5], [1, 0, 0, 0, 1]),
        (nn.Hardshrink(1), POINTS, [1, 1, 0, 1, 1]),
        (nn.Hardshrink(1.25), [-2, 0, 0, 0, 1.5], [1, 0, 0, 0, 1]),
        (nn.ThresholdedReLU(value=7), [7, 7, 7, 7, 1.5], [0, 0, 0, 0, 1]),
        (nn.Tanhshrink(), POINTS - np.tanh(POINTS), np.tanh(POINTS) ** 2),
    ],
)
def test_activations_at_their_kinks(layer, values, slopes):
    x = paddle.to_tensor(POINTS, stop_gradient=False)
    assert_allclose(layer(x).numpy(), values)
    assert_allclose(paddle.grad(layer(x), x)[0].numpy(), slopes)


@pytest.mark.parametrize("label", [[2, 0], [[2], [0]]])
def test_softmax_with_cross_entropy_keeps_the_axis(label):
    logits = paddle.to_tensor(np.log(SHARES) + 3)
    losses, shares = F.softmax_with_cross_entropy(logits, paddle.to_tensor(label), return_softmax=True)
    assert_allclose(losses.numpy(), -np.log([[0.7], [0.5]]), strict=True)
    assert_allclose(shares.numpy(), SHARES)


def test_smaller_losses():
    p, q = map(paddle.to_tensor, SHARES)
    ranking = nn.MarginRankingLoss(0.1, "none")(p, q, paddle.to_tensor([1, -1, 1], "float64"))
    assert_allclose(ranking.numpy(), [0.5, 0.05, 0])
    wanted = -SHARES[1] * np.log(SHARES[0] + 0.5) - (1 - SHARES[1]) * np.log(1.5 - SHARES[0])
    assert_allclose(F.log_loss(p, q, 0.5).numpy(), wanted)
    assert_allclose(F.label_smooth(p, epsilon=0.3).numpy(), 0.7 * SHARES[0] + 0.1)
    assert_allclose(F.label_smooth(p, q[None], 0.5).numpy(), SHARES.mean(0))


def test_names_under_paddles_own_modules():
    x, tensor = paddle.to_tensor(SHARES), paddle.tensor
    assert_allclose(tensor.math._subtract_with_axis(x[:, 0], x, 0).numpy(), SHARES[:, :1] - SHARES)
    assert (tensor.math.sum, tensor.manipulation.gather) == (paddle.sum, paddle.gather)
    assert tensor.fill_constant([2], "int32", 3.0, out=x) is x
    assert_array_equal(x.numpy(), np.int32([3, 3]), strict=True)
    assert not hasattr(tensor.math, "no_such_function")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda x: F.softshrink(x, -1), "threshold"),
        (lambda x: F.label_smooth(x, epsilon=2), "epsilon"),
        (lambda x: F.log_loss(x, x[0]), "shapes differ"),
        (lambda x: F.margin_ranking_loss(x, x, x, reduction="max"), "reduction"),
        (lambda x: paddle.tensor.math._add_with_axis(x, x[0], 2), "axis 2"),
    ],
)
def test_wrong_arguments(call, cause):
    with pytest.raises(ValueError, match=cause):
        call(paddle.to_tensor(SHARES))
