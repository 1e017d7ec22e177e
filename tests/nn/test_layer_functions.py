import numpy as np
import pytest
from scipy.special import log_softmax

from oarlock import paddle
from oarlock.paddle import nn
from oarlock.paddle.nn import functional as F

LOGITS = np.float32([[1, 2, 3], [0, 1, 5], [2, 2, 1]])
LOSSES = -log_softmax(LOGITS, 1).diagonal()


def close(tensor, expected):
    np.testing.assert_allclose(tensor.numpy(), expected, rtol=1e-4, atol=1e-5)


def leaf(values):
    return paddle.to_tensor(values, "float32", stop_gradient=False)


@pytest.mark.parametrize(
    ("layer", "points", "slopes"),
    [
        (nn.ReLU(), [0], [0]),
        (nn.ReLU6(), [0, 6], [0, 0]),
        (nn.LeakyReLU(), [0], [1]),
        (nn.PReLU(), [0], [0.25]),
        (nn.ELU(2), [0, 1000], [2, 1]),
        (nn.CELU(2), [0], [1]),
        (nn.Hardswish(), [-3, 3], [0, 1]),
        (nn.Hardtanh(), [-1, 1], [0, 0]),
        (nn.Softplus(), [-1000, 0, 1000], [0, 0.5, 1]),
        (nn.LogSigmoid(), [-1000, 0, 1000], [1, 0.5, 0]),
        (nn.Silu(), [-1000, 1000], [0, 1]),
        (nn.Mish(), [-1000, 1000], [0, 1]),
    ],
)
def test_slopes_at_kinks_and_far_out(layer, points, slopes):
    x = leaf(points)
    layer(x).sum().backward()
    close(x.grad, slopes)


def test_batch_norm_statistics():
    layer, x = nn.BatchNorm1D(1, epsilon=0.0), leaf([[1], [5]])
    close(layer(x), [[-1], [1]])
    close(layer._mean, [0.3])
    close(layer._variance, [1.3])
    close(layer.eval()(x), (x.numpy() - 0.3) / np.sqrt(1.3))
    layer.train()(paddle.zeros([0, 1]))
    close(layer._mean, [0.3])
    assert len(layer.parameters()) == 4 and not layer.buffers() and layer._mean.stop_gradient


def test_legacy_batch_norm_applies_its_activation():
    close(nn.BatchNorm(1, "relu")(leaf([[1], [5]])), [[0], [1]])


@pytest.mark.parametrize(
    ("layer", "axes"),
    [
        (nn.LayerNorm([3, 4]), (1, 2)),
        (nn.InstanceNorm1D(3), 2),
        (nn.GroupNorm(4, 4, data_format="NLC"), 1),
        (nn.BatchNorm1D(4, data_format="NLC"), (0, 1)),
    ],
)
def test_normalised_axes(layer, axes):
    x = np.random.default_rng(0).standard_normal((2, 3, 4))
    close(layer(leaf(x)), (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5))


def test_normalize_has_a_finite_gradient_at_zero():
    x = leaf([[3, 4], [0, 0]])
    y = F.normalize(x, epsilon=0.5)
    y.sum().backward()
    close(y, [[0.6, 0.8], [0, 0]])
    close(x.grad[1], [2, 2])


def test_the_padding_row_is_zero_and_learns_nothing():
    weight = leaf([[1], [2]])
    rows = F.embedding(paddle.to_tensor([0, 1, 0]), weight, padding_idx=-1)
    rows.sum().backward()
    close(rows, [[1], [0], [1]])
    close(weight.grad, [[2], [0]])


def test_embedding_limits_norms_and_averages_gradients():
    weight = leaf([[3, 4], [6, 8]])
    F.embedding(paddle.to_tensor([0, 0]), weight, max_norm=1, scale_grad_by_freq=True).sum().backward()
    close(weight, [[0.6, 0.8], [6, 8]])
    close(weight.grad, [[1, 1], [0, 0]])


def test_dropout_modes():
    paddle.seed(0)
    x = paddle.ones([100, 100])
    y = nn.Dropout(0.75)(x).numpy()
    assert set(y.ravel()) == {0, 4} and y.mean() == pytest.approx(1, abs=0.06)
    assert set(F.dropout(x, 0.75, mode="downscale_in_infer").numpy().ravel()) == {0, 1}
    close(nn.Dropout(0.75, mode="downscale_in_infer").eval()(x), 0.25)
    close(nn.Dropout(0.75).eval()(x), 1)
    close(F.dropout(x, 1), 0)
    channels = nn.Dropout2D()(paddle.ones([4, 8, 2, 2])).numpy()
    assert set(channels.sum((2, 3)).ravel()) == {0, 8}


@pytest.mark.parametrize(
    ("labels", "settings", "expected"),
    [
        ([[0], [1], [2]], {"reduction": "none"}, LOSSES[:, None]),
        ([0, -100, 2], {}, LOSSES[::2].sum() / 3),
        ([0, 255, 2], {"ignore_index": 255}, LOSSES[::2].mean()),
        ([255] * 3, {"ignore_index": 255}, 0),
        ([0, 1, 2], {"label_smoothing": 0.1}, 0.9 * LOSSES.mean() - 0.1 * log_softmax(LOGITS, 1).mean()),
        (np.eye(3, dtype="float32"), {"soft_label": True, "reduction": "sum"}, LOSSES.sum()),
    ],
)
def test_cross_entropy(labels, settings, expected):
    close(nn.CrossEntropyLoss(**settings)(leaf(LOGITS), paddle.to_tensor(labels)), expected)


def test_weighted_means_leave_ignored_rows_out():
    weight, labels = paddle.to_tensor([1.0, 2.0, 4.0]), paddle.to_tensor([0, -100, 2])
    expected = (LOSSES[0] + 4 * LOSSES[2]) / 5
    close(F.cross_entropy(leaf(LOGITS), labels, weight), expected)
    close(nn.NLLLoss(weight)(F.log_softmax(leaf(LOGITS)), labels), expected)


def test_cross_entropy_of_far_apart_logits():
    logits = leaf([[1000, 0, -np.inf]])
    loss = F.cross_entropy(logits, paddle.to_tensor([1]))
    loss.backward()
    close(loss, 1000)
    close(logits.grad, [[1, -1, 0]])


def test_bad_labels_and_probabilities_are_errors():
    with pytest.raises(IndexError, match="index 3"):
        F.cross_entropy(leaf(LOGITS), paddle.to_tensor([0, 3, 1])).item()
    with pytest.raises(ValueError, match="soft labels"):
        F.cross_entropy(leaf(LOGITS), leaf(LOGITS))
    with pytest.raises(ValueError, match="outside"):
        F.binary_cross_entropy(leaf([1.5]), leaf([1])).item()


@pytest.mark.parametrize(
    ("loss", "x", "label", "expected"),
    [
        (nn.MSELoss(), [1, 3], [0, 0], 5),
        (nn.L1Loss("sum"), [1, -3], [0, 0], 4),
        (nn.SmoothL1Loss("none", 2), [5, 1], [0, 0], [8, 0.5]),
        (nn.SmoothL1Loss("none", 2, is_huber=False), [5, 1], [0, 0], [4, 0.25]),
        (nn.BCELoss(reduction="none"), [0, 0.5], [1, 0], [100, np.log(2)]),
        (nn.BCEWithLogitsLoss(reduction="none"), [-500, 0], [1, 0], [500, np.log(2)]),
        (nn.KLDivLoss("batchmean"), [[-2, -np.inf]], [[1, 0]], 2),
    ],
)
def test_other_losses(loss, x, label, expected):
    close(loss(leaf(x), leaf(label)), expected)
