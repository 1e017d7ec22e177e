import copy

import numpy as np
import pytest
from scipy import stats

from oarlock import paddle
from oarlock.paddle import nn
from oarlock.paddle.nn import functional as F


@pytest.fixture(autouse=True)
def seeded():
    paddle.seed(0)
    with paddle.device_guard("reference"):
        yield


def test_rrelu_draws_its_slopes_uniformly():
    y = nn.RReLU(0.2, 0.6)(paddle.to_tensor([[-1.0], [2.0]]).tile([1, 5000])).numpy()
    assert stats.kstest(-y[0], stats.uniform(0.2, 0.4).cdf).statistic < 0.03
    assert (y[1] == 2).all()


def test_hard_gumbel_softmax_draws_classes_and_keeps_the_soft_gradient():
    logits = paddle.to_tensor([[0.1], [0.3], [0.6]]).log().tile([1, 5000])
    logits.stop_gradient = False
    gradients = []
    for hard in False, True:
        paddle.seed(0)
        y = F.gumbel_softmax(logits, 0.5, hard, axis=0)
        gradients += paddle.grad(y[0], logits)
    assert set(y.numpy().flat) == {0, 1}
    np.testing.assert_allclose(y.numpy().mean(1), [0.1, 0.3, 0.6], atol=0.02)
    assert gradients[0].any() and gradients[0].allclose(gradients[1])


@pytest.mark.parametrize("shape", [(2, 3, 2), (5, 2)])
def test_orthogonal_weights(shape):
    nn.init.orthogonal_(weight := paddle.zeros(shape), 3)
    np.testing.assert_allclose(np.linalg.svd(weight.flatten(1).numpy(), compute_uv=False), 3, 1e-5)


def test_bilinear_filters_interpolate():
    layer = nn.Conv2DTranspose(1, 1, 4, 2, 1, weight_attr=nn.initializer.Bilinear(), bias_attr=False)
    x = paddle.randn([1, 1, 3, 3])
    difference = layer(x) - F.interpolate(x, scale_factor=2, mode="bilinear")
    assert difference[..., 1:-1, 1:-1].abs().max() < 1e-6


@pytest.mark.parametrize(
    ("fill", "distribution"),
    [
        (lambda w: nn.init.uniform_(w, 1, 3), stats.uniform(1, 2)),
        (lambda w: nn.init.normal_(w, 1, 3), stats.norm(1, 3)),
        (lambda w: nn.init.trunc_normal_(w, 0, 2, -1, 2), stats.truncnorm(-0.5, 1, 0, 2)),
        (lambda w: nn.init.xavier_normal_(w, 2, fan_out=150), stats.norm(0, 0.2)),
        (lambda w: nn.init.xavier_uniform_(w, fan_in=400), stats.uniform(-0.1, 0.2)),
        (lambda w: nn.init.kaiming_normal_(w), stats.norm(0, 0.2)),
        (lambda w: nn.init.kaiming_uniform_(w, 0.5**0.5, "fan_out"), stats.uniform(-(0.02**0.5), 0.08**0.5)),
    ],
)
def test_the_distributions_of_nn_init(fill, distribution):
    fill(weight := paddle.zeros([50, 200]))
    assert stats.kstest(weight.numpy().ravel(), distribution.cdf).statistic < 0.02


@pytest.mark.parametrize("normalize", [nn.utils.weight_norm, nn.utils.spectral_norm])
def test_a_normalised_layer_can_be_copied_and_exported(normalize, tmp_path):
    layer, x = normalize(nn.Linear(2, 3)), paddle.randn([1, 2])
    layer(x)
    wanted = layer.eval()(x)
    paddle.jit.save(layer, tmp_path / "model", [x])
    for same in layer, copy.deepcopy(layer), paddle.jit.load(tmp_path / "model"):
        assert same(x).allclose(wanted, atol=1e-6)


def test_an_infinite_norm_is_refused_on_request():
    weight = nn.Parameter(paddle.ones([1]))
    weight.grad = paddle.to_tensor([np.inf])
    with pytest.raises(RuntimeError, match="norm is inf"):
        nn.utils.clip_grad_norm_(weight, 1, error_if_nonfinite=True)
