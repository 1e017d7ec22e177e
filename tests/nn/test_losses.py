"""Losses that Paddle gets wrong, lacks on a CPU or draws at random, so that no recording can show them."""

import numpy as np
import pytest
from scipy import special

from oarlock import paddle
from oarlock.paddle import nn
from oarlock.paddle.nn import functional as F

FAR = np.array([[150.0, 0, -50], [0, 9e3, 1], [1e6, 1e6 - 1, 1e6]])
IDS = np.array([2, 0, 1])
HOT = np.eye(3)[IDS]
SURPRISES = -special.log_softmax(FAR, 1)
SIGNED = np.logaddexp(0, FAR * (1 - 2 * HOT))  # the logistic loss of each element


def tensor(elements, dtype="float32", grad=False):
    return paddle.to_tensor(np.asarray(elements, dtype), stop_gradient=not grad)


def with_gradient(function, elements, dtype="float32"):
    y = function(x := tensor(elements, dtype, grad=True))
    return y.numpy(), paddle.grad(y.sum(), x)[0].numpy()


def smoothed(x):
    return F.cross_entropy(x, tensor(IDS, "int64"), reduction="none", label_smoothing=0.3)


@pytest.mark.parametrize(
    ("function", "losses", "gradient"),
    [
        (
            lambda x: F.cross_entropy(x, tensor(IDS, "int64"), reduction="none"),
            SURPRISES * HOT,
            special.softmax(FAR, 1) - HOT,
        ),
        (smoothed, SURPRISES * (0.7 * HOT + 0.1), special.softmax(FAR, 1) - 0.7 * HOT - 0.1),
        (
            lambda x: F.softmax_with_cross_entropy(x, tensor(2 * HOT), soft_label=True),
            SURPRISES * 2 * HOT,
            2 * (special.softmax(FAR, 1) - HOT),
        ),
        (
            lambda x: F.binary_cross_entropy_with_logits(x, tensor(HOT), reduction="none"),
            SIGNED,
            special.expit(FAR) - HOT,
        ),
        (lambda x: F.soft_margin_loss(x, tensor(2 * HOT - 1), "none"), SIGNED, special.expit(FAR) - HOT),
        (
            lambda x: 3 * F.multi_label_soft_margin_loss(x, tensor(HOT), reduction="none"),
            SIGNED,
            special.expit(FAR) - HOT,
        ),
    ],
)
def test_logits_far_apart_give_the_exact_loss_and_gradient(function, losses, gradient):
    found, slope = with_gradient(function, FAR)
    np.testing.assert_allclose(found.reshape(3, -1).sum(1), losses.sum(1), 1e-5)
    np.testing.assert_allclose(slope, gradient, atol=1e-5)


def test_the_focal_loss_has_a_gradient_where_the_sigmoid_saturates():
    def focal(x):
        return F.sigmoid_focal_loss(x, tensor([1, 1, 0, 0]), gamma=0.5, reduction="none")

    found = with_gradient(focal, [200, -200, 200, -200])
    np.testing.assert_allclose(found, [[0, 50, 150, 0], [0, -0.25, 0.75, 0]], atol=1e-5)


def test_a_trees_loss_does_not_saturate():
    found = F.hsigmoid_loss(tensor([[100], [100]]), tensor([0, 1], "int64"), 2, tensor([[1]]))
    np.testing.assert_allclose(found, [[100], [0]], atol=1e-6)


def test_a_smoothed_mean_divides_by_the_rows_that_count():
    found = F.cross_entropy(tensor(FAR), tensor([2, 0, 255], "int64"), ignore_index=255, label_smoothing=0.3)
    np.testing.assert_allclose(found, smoothed(tensor(FAR))[:2].mean(), 1e-6)


def test_a_gaussians_variance_is_trained():
    _, slope = with_gradient(lambda v: F.gaussian_nll_loss(tensor([3]), tensor([0]), v), [2])
    np.testing.assert_allclose(slope, [(1 / 2 - 9 / 4) / 2])


def test_the_triplet_layer_uses_its_distance():
    layer = nn.TripletMarginWithDistanceLoss(lambda a, b: (a - b).abs().sum(-1))
    assert layer(tensor([[0, 0]]), tensor([[3, 4]]), tensor([[1, 1]])).item() == 7 - 2 + 1


def test_the_adaptive_softmax_is_a_distribution_that_trains_and_saves_its_clusters():
    paddle.seed(0)
    layer = nn.AdaptiveLogSoftmaxWithLoss(8, 9, [2, 5], div_value=2.0, head_bias=True)
    x, ids = paddle.randn([4, 8]), tensor([0, 8, 2, 4], "int64")
    (picked, loss), every = layer(x, ids), layer.log_prob(x).numpy()
    np.testing.assert_allclose(np.exp(every).sum(1), 1, 1e-5)
    np.testing.assert_allclose(picked, every[range(4), ids.numpy()], 1e-5)
    assert layer.predict(x).tolist() == every.argmax(1).tolist()
    loss.backward()
    assert [w.shape for w in layer.state_dict().values()] == [[8, 4], [4], [8, 4], [4, 3], [8, 2], [2, 4]]
    assert all(w.grad.numpy().any() for w in layer.parameters())
    with pytest.raises(ValueError, match="cutoffs must rise"):
        nn.AdaptiveLogSoftmaxWithLoss(8, 9, [5, 9])


@pytest.mark.parametrize("margins", [(1.0, 0.5, 0.0), (1.0, 0.0, 0.35), (1.35, 0.2, 0.1)])
def test_margin_cross_entropy_moves_the_labelled_angle(margins):
    def scores(x):
        return 64 * np.where(HOT, np.cos(margins[0] * np.arccos(x) + margins[1]) - margins[2], x)

    def losses(x):
        return -(special.log_softmax(scores(x), 1) * HOT).sum(1, keepdims=True)

    def ours(x, **how):
        return F.margin_cross_entropy(x, tensor(IDS, "int64"), *margins, reduction=None, **how)

    cosines, step = np.random.default_rng(0).uniform(-0.9, 0.9, (2, 3, 3))
    found, slope = with_gradient(ours, cosines, "float64")
    np.testing.assert_allclose(found, losses(cosines), atol=1e-9)
    change = (losses(cosines + 1e-6 * step) - losses(cosines - 1e-6 * step)).sum() / 2e-6
    np.testing.assert_allclose((slope * step).sum(), change, 1e-6)
    shares = ours(tensor(cosines, "float64"), return_softmax=True)[1]
    np.testing.assert_allclose(shares, special.softmax(scores(cosines), 1), atol=1e-9)
    assert np.isfinite(with_gradient(ours, np.ones((3, 3)))[1]).all()


def test_sampled_class_centres_are_those_present_and_then_random_others():
    paddle.seed(0)
    ids = tensor([11, 5, 1, 5], "int32")
    (labels, kept), (_, again) = (F.class_center_sample(ids, 50, 9) for _ in range(2))
    assert labels.dtype is kept.dtype is paddle.int32 and kept[labels].tolist() == ids.tolist()
    assert (
        kept.tolist()[:3] == [1, 5, 11] and len(set(kept.tolist())) == 9 and kept.tolist() != again.tolist()
    )
    with pytest.raises(ValueError, match="labels must be from 0 to 9"):
        F.class_center_sample(ids, 10, 9)


@pytest.mark.parametrize("loss", [F.multi_margin_loss, F.margin_cross_entropy])
def test_a_label_a_row_is_needed_whether_or_not_the_batch_is_known(loss, tmp_path):
    x, ids, prefix = tensor(np.tanh(FAR / 100) / 2), tensor(IDS, "int64"), str(tmp_path / "loss")
    specs = [paddle.static.InputSpec([None, 3]), paddle.static.InputSpec([None], "int64")]
    paddle.jit.save(lambda x, ids: loss(x, ids), prefix, specs)
    np.testing.assert_allclose(paddle.jit.load(prefix)(x, ids), loss(x, ids), 1e-5)
    with pytest.raises(ValueError, match="need a label a row"):
        loss(x, ids[:1])
