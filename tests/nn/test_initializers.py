import math

import numpy as np
import pytest
from scipy import stats

from oarlock import paddle
from oarlock.paddle import nn
from oarlock.paddle.nn import initializer


@pytest.fixture(autouse=True)
def seeded():
    paddle.seed(0)


def drawn(initialize, shape=(50, 200)):
    return paddle.create_parameter(shape, "float32", default_initializer=initialize).numpy()


def within(bound):
    return stats.uniform(-bound, 2 * bound)


@pytest.mark.parametrize(
    ("make", "distribution"),
    [
        (lambda: drawn(initializer.Normal(1, 2)), stats.norm(1, 2)),
        (lambda: drawn(initializer.Uniform(2, 5)), stats.uniform(2, 3)),
        (lambda: drawn(initializer.TruncatedNormal(1, 2, -1, 2)), stats.truncnorm(-1, 0.5, 1, 2)),
        (lambda: drawn(initializer.TruncatedNormal(std=0.02)), stats.norm(0, 0.02)),
        (lambda: drawn(initializer.XavierNormal(gain=2)), stats.norm(0, 2 * math.sqrt(2 / 250))),
        (lambda: drawn(initializer.KaimingNormal()), stats.norm(0, math.sqrt(2 / 50))),
        (lambda: drawn(initializer.KaimingUniform(), (50, 20, 3, 3)), within(math.sqrt(6 / 180))),
        (
            lambda: drawn(initializer.KaimingUniform(None, 1, "leaky_relu", "fan_out")),
            within(math.sqrt(3 / 200)),
        ),
        (lambda: nn.Linear(50, 200).weight.numpy(), within(math.sqrt(6 / 250))),
        (lambda: nn.Embedding(50, 200).weight.numpy(), within(math.sqrt(6 / 250))),
        (lambda: nn.Conv2D(64, 64, 3, groups=4).weight.numpy(), stats.norm(0, math.sqrt(2 / 576))),
        (lambda: nn.Conv2DTranspose(20, 50, 3).weight.numpy(), within(math.sqrt(6 / 630))),
    ],
)
def test_distribution(make, distribution):
    assert stats.kstest(make().ravel(), distribution.cdf).statistic < 0.02


def test_an_existing_parameter_is_overwritten_in_place():
    weight = nn.Linear(2, 1).weight
    initializer.Assign(np.array([[1], [2]]))(weight)
    assert weight.tolist() == [[1], [2]] and weight.dtype == paddle.float32 and weight.trainable
    initializer.Assign([1, 2, 3])(weight)
    assert weight.tolist() == [1, 2, 3] and weight.trainable and weight.is_leaf


def test_the_global_initializer_yields_to_an_attribute():
    initializer.set_global_initializer(initializer.Constant(7), initializer.Constant(8))
    try:
        layer = nn.Conv1D(1, 1, 1, bias_attr=paddle.ParamAttr(initializer=initializer.Constant(9)))
    finally:
        initializer.set_global_initializer(None)
    assert (layer.weight.item(), layer.bias.item(), nn.Linear(1, 1).bias.item()) == (7, 9, 0)


def test_attributes_reach_the_parameter():
    weight = nn.Linear(1, 1, paddle.ParamAttr(learning_rate=0.5, trainable=False, need_clip=False)).weight
    assert weight.stop_gradient and not weight.need_clip and weight.optimize_attr == {"learning_rate": 0.5}


@pytest.mark.parametrize("mean", [2, 2 + 2j])
def test_complex_parts_share_the_variance(mean):
    made = paddle.create_parameter([100, 100], "complex64", default_initializer=initializer.Normal(mean, 3))
    for part in made.numpy().real, made.numpy().imag:
        assert (part.mean(), part.std()) == pytest.approx((2, 3 / math.sqrt(2)), abs=0.1)
