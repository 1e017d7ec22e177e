"""Views of windows, strides, parts and bytes, and memory that is shared with NumPy."""

import itertools

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from numpy.testing import assert_array_equal

from oarlock import paddle
from oarlock.paddle.static import InputSpec
from oarlock.runtime.tensor import strides

REALS = np.arange(24, dtype="float32").reshape(4, 6)
NUMBERS = REALS + 1j * REALS[::-1]
# The base, our view of it, and NumPy's.
VIEWS = {
    "real": (NUMBERS, lambda x: x.T.real()[1:], lambda a: a.T.real[1:]),
    "imag": (NUMBERS, lambda x: x[::2].imag(), lambda a: a[::2].imag),
    "as_real": (NUMBERS, lambda x: x.as_real()[:, 1], lambda a: a.view("float32").reshape(4, 6, 2)[:, 1]),
    "as_complex": (REALS, lambda x: x[:, 2:4].as_complex(), lambda a: a.view("complex64")[:, 1]),
    "unfold": (
        REALS,
        lambda x: x.T.unfold(0, 2, 3),
        lambda a: sliding_window_view(a.T, 2, 0, writeable=True)[::3],
    ),
    "one window": (REALS, lambda x: x.unfold(1, 5, 2), lambda a: a[:, None, :5]),
    "interleaved": (
        REALS,
        lambda x: x[1:].as_strided([3, 2], [2, 3], 8),
        lambda a: as_strided(a.ravel()[2:], [3, 2], [8, 12]),
    ),
    "strided parts": (
        NUMBERS,
        lambda x: x.real().as_strided([5], [3]),
        lambda a: a.view("float32").ravel()[:15:3],
    ),
    # PATCH
    "same size": (REALS, lambda x: x.T.view("int32"), lambda a: a.T.view("int32")),
    "smaller": (REALS, lambda x: x[1:].view("int16")[:, 1::2], lambda a: a[1:].view("int16")[:, 1::2]),
    "larger": (REALS, lambda x: x[::2].view("int64"), lambda a: a[::2].view("int64")),
    # END
}


@pytest.mark.parametrize("name", VIEWS)
def test_writes_pass_both_ways(name):
    elements, ours, theirs = VIEWS[name]
    x, expected = paddle.to_tensor(elements), elements.copy()
    view = ours(x)
    x[2] = expected[2] = -3
    assert_array_equal(view.numpy(), theirs(expected))
    view[1] = theirs(expected)[1] = 77
    assert_array_equal(x.numpy(), expected)


@pytest.mark.parametrize("name", VIEWS)
def test_dlpack_shares_the_view(name):
    elements, ours, theirs = VIEWS[name]
    x = paddle.to_tensor(elements)
    shared, expected = np.from_dlpack(ours(x)), elements.copy()
    x[...] = expected[...] = -elements
    assert_array_equal(shared, theirs(expected))


def test_dlpack_refuses_a_view_that_no_strides_describe():
    with pytest.raises(BufferError, match="clone"):
        paddle.to_dlpack(paddle.to_tensor(REALS)[:2].T.as_complex())


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.unfold(0, 2, 3)[1],
        lambda x: x.as_strided([2], [1], 12),
        lambda x: x[1:5].reshape([2, 2]).as_complex()[1].as_real(),
    ],
)
def test_the_gradient_follows_the_write(view):
    x, w = (paddle.ones([n]).requires_grad_() for n in (6, 2))
    y = x * 2
    view(y)[...] = w * 10
    (y * paddle.arange(6.0)).sum().backward()
    assert (x.grad.tolist(), w.grad.tolist()) == ([0, 2, 4, 0, 0, 10], [30, 40])


@pytest.mark.parametrize(
    "view",
    [lambda x: x.unfold(0, 3, 2), lambda x: x.as_strided([2, 2], [1, 1]), lambda x: x.as_strided([2], [0])],
)
def test_overlapping_windows_can_be_read_but_not_written(view):
    x = paddle.zeros([5])
    windows = view(x)
    x.fill_(1)
    with pytest.raises(ValueError, match="overlap"):
        windows[0] = 2
    assert set(windows.flatten().tolist()) == set(x.tolist()) == {1}


def test_overlap_is_judged_exactly():
    for shape, steps in itertools.product([(2, 3, 2), (3, 1, 4)], itertools.product(range(-1, 8), repeat=3)):
        places = [np.dot(index, steps) for index in np.ndindex(shape)]
        assert strides.overlaps(shape, steps) == (len(set(places)) < len(places)), (shape, steps)


def test_a_new_shape_has_strides_where_numpy_finds_them():
    base = np.zeros((4, 3, 4), "int8")
    parts = base[::2], base[:, :, ::2], base[:2, :, ::-1], base[:, :, :2], base[:2].transpose(1, 0, 2)
    for part, shape in itertools.product(parts, [(24,), (2, 12), (6, 4), (12, 1, 2), (2, 2, 3, 2), (3, 8)]):
        found, expected = (
            strides.regrouped(strides.Layout(part.shape, part.strides), shape),
            part.reshape(shape),
        )
        assert (found is not None) == np.shares_memory(expected, base)
        assert found is None or all(n == 1 or a == b for n, a, b in zip(*found, expected.strides))


# PATCH
def test_a_write_leaves_the_other_bytes_alone(always_compile):
    bits = np.random.default_rng(0).integers(0, 256, 4096, "uint8")
    bits[:8] = 1, 124, 129, 255, 1, 0, 128, 127  # signalling NaNs, in each float dtype
    for dtype in "float16", "bfloat16", "float32", "bool":
        x = paddle.to_tensor(bits)
        x.view(dtype)[-1] = 0
        assert_array_equal(x.numpy()[:-4], bits[:-4], dtype)


# END
def test_an_export_writes_as_eager_code_does(tmp_path):
    def forward(x):
        y = x * 2
        before = y.reshape([-1])
        y.clip_(max=30.0)
        y.unfold(1, 2, 3)[:, :, 1] = -1
        paddle.static.nn.cond(x[0, 1] > 0, lambda: y[0].cumsum_(0), lambda: y[0])
        return before + 0

    paddle.jit.save(forward, tmp_path / "model", [InputSpec([None, 6])])
    expected = np.minimum(REALS * 2, 30)
    expected[:, 1::3] = -1
    expected[0] = expected[0].cumsum()
    for function in forward, paddle.jit.load(tmp_path / "model"):
        assert_array_equal(function(paddle.to_tensor(REALS)).numpy(), expected.ravel())


@pytest.mark.parametrize(
    "share",
    [
        lambda a, **options: paddle.Tensor(a, zero_copy=True, **options),
        lambda a, **options: paddle.asarray(a, copy=False, **options),
    ],
)
def test_no_copy_is_honoured_or_refused(share):
    array = np.zeros(4, "float32")
    x = share(array[::2])
    array[0], x[1] = 1, 2
    assert (x.tolist(), array.tolist()) == ([1, 2], [1, 0, 2, 0])
    for given, options in [
        ([1.0], {}), (array, {"dtype": "float64"}), (array, {"device": "xpu"}), (array.astype(">f4"), {}),
        (x, {"dtype": "int32"}),
    ]:  # fmt: skip
        with pytest.raises(ValueError, match=r"share|copy"):
            share(given, **options)
    array.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        share(array)[0] = 5


def test_a_predictor_sees_later_writes_to_external_data(tmp_path):
    paddle.jit.save(lambda x: x * 2, tmp_path / "model", [InputSpec([2], name="x")])
    config = paddle.inference.Config(f"{tmp_path}/model.json", f"{tmp_path}/model.pdiparams")
    predictor, x = paddle.inference.create_predictor(config), paddle.ones([2])
    predictor.get_input_handle("x").share_external_data(x)
    x[0] = 5
    predictor.run()
    assert predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu().tolist() == [10, 2]


def test_a_parameter_that_is_a_view_trains_its_base():
    base = paddle.ones([2, 3])
    weight = paddle.nn.Parameter(base[1])
    weight.sum().backward()
    paddle.optimizer.SGD(0.5, [weight]).step()
    assert base.tolist() == [[1] * 3, [0.5] * 3] and base.stop_gradient


def test_a_state_that_is_reset_at_each_step_does_not_reach_into_the_step_before():
    w, state = paddle.ones([2]).requires_grad_(), paddle.zeros([2])
    for _ in range(3):
        state.zero_().add_(w * w)
        state.sum().backward()
    assert w.grad.tolist() == [6, 6]


def test_filling_again_and_again_leaves_a_short_history():
    y = paddle.ones([2]).requires_grad_() * 2
    made = y.grad_fn
    for n in range(5):
        y.fill_(n)
    assert y.grad_fn.next_functions == [made]


def test_a_row_of_a_parameter_can_be_filled():
    weight = paddle.ones([2, 2]).requires_grad_()
    weight[0].zero_()
    assert weight.is_leaf and weight.tolist() == [[0, 0], [1, 1]]


def test_an_assigned_gradient_is_a_copy():
    x, given = paddle.ones([2]).requires_grad_(), paddle.ones([2])
    x.grad = given
    x.sum().backward()
    assert (x.grad.tolist(), given.tolist()) == ([2, 2], [1, 1])


def test_parts_are_read_at_strides_when_sizes_are_unknown(tmp_path):
    paddle.jit.save(
        lambda z: z.real().as_strided([2], [3]), tmp_path / "model", [InputSpec([None], "complex64")]
    )
    assert paddle.jit.load(tmp_path / "model")(paddle.to_tensor([1 + 2j, 3 + 4j])).tolist() == [1, 4]
