"""What a recording of the real Paddle cannot show: errors, randomness, export, and where Paddle is wrong."""

import numpy as np
import pytest

from oarlock import paddle
from oarlock.paddle import to_tensor
from oarlock.paddle.static import InputSpec

inf, nan = np.inf, np.nan


def gradient(function, elements):
    x = to_tensor(elements, "float32", stop_gradient=False)
    function(x).sum().backward()
    return x.grad.tolist()


def test_overlapping_windows_add_their_gradients():
    assert gradient(lambda x: x.unfold(0, 2, 1), [1, 2, 3, 4]) == [1, 2, 2, 1]
    assert gradient(lambda x: x.as_strided([2, 2], [1, 1]), [1, 2, 3]) == [1, 2, 1]


def test_gradients_reach_every_operand():
    assert gradient(lambda x: paddle.diag_embed(x, 1) * 3, [1, 2]) == [3, 3]
    assert gradient(lambda x: paddle.zeros([2, 2]).diagonal_scatter(x), [1, 2]) == [1, 1]
    assert gradient(lambda x: paddle.bincount(to_tensor([1, 1]), x), [1, 2]) == [1, 1]
    assert gradient(lambda x: paddle.trapezoid(paddle.ones([3]), dx=x), 2) == 2


def test_scattered_products_and_extrema_have_the_right_gradients():
    def scattered(reduce):
        return lambda x: to_tensor([5.0]).scatter_reduce(0, to_tensor([0, 0]), x, reduce, include_self=False)

    assert gradient(scattered("prod"), [0, 3]) == [3, 0]
    assert gradient(scattered("amax"), [5, 5]) == [0.5, 0.5]


def test_infinities_and_nan_take_their_places():
    assert paddle.searchsorted(to_tensor([1, 3, inf]), to_tensor([-inf, inf, nan])).tolist() == [0, 2, 3]
    assert to_tensor([nan, 1, nan]).unique(return_counts=True)[1].tolist() == [1, 1, 1]
    assert to_tensor([1, 2, inf]).quantile(1.0).item() == inf


def test_none_before_a_list_does_not_shift_it():
    array = np.arange(24).reshape(2, 3, 4)
    for index in np.s_[None, [1, 0]], np.s_[:, None, [2, 0]], np.s_[None, :, None, 0]:
        assert to_tensor(array)[index].tolist() == array[index].tolist()


def test_a_computed_index_gives_a_view_that_stays_put():
    x = paddle.arange(6.0).reshape([3, 2])
    index = to_tensor([0.0, 1.0]).argmax()
    row = x[index]
    index.fill_(0)
    x.scale_(2)
    assert row.tolist() == np.from_dlpack(row).tolist() == [4, 6]
    with pytest.raises(IndexError, match="index 3 is out of range for size 3"):
        x[index + 3].tolist()


class _OverUnknownLengths(paddle.nn.Layer):
    def forward(self, x):
        thirds = paddle.tensor_split(x, 3)
        return paddle.hstack(
            [*thirds, x.median(), x[x.argmax()], x.unfold(0, 2, 2).sum(), x.histogram(2).float()]
        )


def test_unknown_lengths_survive_export(tmp_path):
    layer = _OverUnknownLengths()
    paddle.jit.save(layer, f"{tmp_path}/model", [InputSpec([None])])
    x = to_tensor([3.0, 1, 4, 1, 5, 9, 2])
    assert paddle.jit.load(f"{tmp_path}/model")(x).tolist() == layer(x).tolist()


@pytest.mark.parametrize(
    ("arguments", "shares"),
    [
        ({}, [0.2 / 0.7, 0.5 / 0.7, 0]),
        ({"mode": "non-truncated"}, [0.3 / 0.8, 0.5 / 0.8, 0]),
        ({"threshold": paddle.full([2000], 0.6)}, [0, 1, 0]),
    ],
)
def test_top_p_sampling_draws_from_the_nucleus(arguments, shares):
    x = to_tensor([[0.3, 0.5, 0.2]]).tile([2000, 1])
    values, indices = x.top_p_sampling(paddle.full([2000], 0.7), seed=0, **arguments)
    np.testing.assert_allclose(np.bincount(indices.numpy().ravel(), minlength=3) / 2000, shares, rtol=0.1)
    assert values.equal_all(x.take_along_axis(indices, 1))


def test_top_p_sampling_takes_a_seed_for_each_row():
    x = paddle.full([3, 512], 1 / 512)
    _, drawn, *top = x.top_p_sampling(paddle.ones([3]), topp_seed=to_tensor([0, 7, 0]), k=2, return_top=True)
    assert drawn[0] == drawn[2] != drawn[1]
    assert [part.shape for part in top] == [[3, 2], [3, 2]]


def test_compat_seed_gives_the_seed_that_it_set():
    seed, first = paddle.compat.seed(), paddle.rand([4])
    paddle.seed(seed)
    assert paddle.rand([4]).equal_all(first)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x.masked_scatter(x == x, x[0]), "masked_scatter needs 6 values, but got 3"),
        (lambda x: x.as_strided([7], [1]), "as_strided: elements 0 to 6"),
        (lambda x: x.as_strided([1], [1], 2), "as_strided: offset 2"),
        (lambda x: x.view("float64"), "view: the last axis"),
        (lambda x: x.reduce_as(x.T), "reduce_as: shape"),
        (lambda x: x.rot90(1, [0, -2]), "rot90: needs two different axes"),
        (lambda x: x[None].fill_diagonal_(0), "fill_diagonal: needs a matrix"),
        (lambda x: x.histogramdd([2, 2]), "histogramdd: bins and ranges"),
        (lambda x: x.unique(dtype="float32"), "unique: dtype must be"),
        (lambda x: paddle.check_shape([2, x], "tile"), "tile: a shape cannot be made of float32"),
    ],
)
def test_a_bad_call_names_its_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(paddle.ones([2, 3])).numpy()


def test_a_short_perm_leaves_the_last_axes_in_place():
    array = np.arange(24).reshape(2, 3, 4)
    np.testing.assert_array_equal(paddle.to_tensor(array).transpose([1, 0]).numpy(), array.swapaxes(0, 1))
    with pytest.raises(ValueError, match="not an order"):
        paddle.to_tensor(array).transpose([2, 0])


@pytest.mark.parametrize(
    ("function", "wanted"),
    [
        (lambda x: x.nanmedian(1, mode="min")[0], [[0, 0], [0, 1]]),
        (lambda x: x.nanmedian(1), [[0, 0], [0, 1]]),
        (lambda x: x.nanquantile(0.3, 1), [[0, 0], [0, 1]]),
        (lambda x: x.median(1), [[0.5, 0.5], [1, 0]]),
    ],
)
def test_the_gradient_of_a_median_among_nans(function, wanted):
    x = paddle.to_tensor([[np.nan, np.nan], [np.nan, 2.0]], stop_gradient=False)
    assert paddle.grad(function(x), x)[0].tolist() == wanted
