"""What a recorded graph assumes of unknown sizes is checked when it runs, and the error names the line."""

import numpy as np
import pytest

from oarlock import paddle
from oarlock.paddle import static
from oarlock.paddle.nn import functional as F

from . import varying

HERE = r"test_assumptions\.py:\d+: "


@pytest.fixture(params=[varying.as_program, varying.as_export])
def recorded(request, tmp_path):
    def record(function, *shapes):
        specs = [static.InputSpec(shape, "float32", f"x{n}", True) for n, shape in enumerate(shapes)]
        run = request.param(lambda *xs: [function(*xs)], specs, tmp_path)
        return lambda *given: run([counting(*shape) for shape in given])[0]

    return record


def counting(*shape):
    return np.arange(1, np.prod(shape) + 1, dtype="float32").reshape(shape)


def test_branches_may_differ_in_their_sizes(recorded):
    run = recorded(
        lambda x, y: static.nn.cond(x.numel() > 4, lambda: x, lambda: -y)[-1], [None, None], [None, None]
    )
    np.testing.assert_array_equal(run((2, 2), (2, 2)), [-3, -4])
    np.testing.assert_array_equal(run((2, 3), (1, 1)), [4, 5, 6])
    np.testing.assert_array_equal(run((1, 4), (4, 1)), [-4])


def test_a_loop_may_broadcast_its_state(recorded):
    def grow(x, y):
        return static.nn.while_loop(lambda z: z.sum() < 50, lambda z: z + y, [x])[0]

    run = recorded(grow, [None], [None])
    np.testing.assert_array_equal(run((2,), (1,)), [25, 26])
    np.testing.assert_array_equal(run((1,), (3,)), [9, 17, 25])


def test_a_subscript_is_checked_only_in_the_branch_that_runs(recorded):
    run = recorded(lambda x: static.nn.cond(x.sum() > 2, lambda: x[-3], lambda: x[0]), [None])
    assert (run((1,)), run((4,))) == (1, 2)
    with pytest.raises((IndexError, ValueError), match=HERE + "index -3 is out of range"):
        run((2,))


def test_a_subscript_is_checked_in_a_loop(recorded):
    run = recorded(lambda x: static.nn.while_loop(lambda n: n < 5, lambda n: n + x[2], [x[0]])[0], [None])
    assert run((3,)) == 7
    with pytest.raises((IndexError, ValueError), match=HERE + "index 2 is out of range"):
        run((2,))


def test_a_write_is_checked(recorded):
    def overwritten(x):
        y = x * 1
        y[-2] = 0
        return y

    run = recorded(overwritten, [None])
    np.testing.assert_array_equal(run((3,)), [1, 0, 3])
    with pytest.raises((IndexError, ValueError), match=HERE + "index -2 is out of range"):
        run((1,))


@pytest.mark.parametrize("axis", [None, 0, (0, 1)])
@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 1, 3), (1, 2, 3), (0, 2, 3)])
def test_a_squeeze_that_gives_an_output_follows_the_sizes(recorded, axis, shape):
    run = recorded(lambda x: x.squeeze(axis), [None, None, 3])
    assert list(run(shape).shape) == paddle.ones(shape).squeeze(axis).shape


def test_a_squeeze_before_other_calls_holds_for_one_rank(recorded):
    named = recorded(lambda x: x.squeeze(0)[0], [None, 2])
    assert named((1, 2)) == 1
    with pytest.raises(ValueError, match=HERE + "squeeze: an unknown size is not 1"):
        named((2, 2))
    unnamed = recorded(lambda x: x.squeeze()[0], [None, 1, 2])
    np.testing.assert_array_equal(unnamed((3, 1, 2)), [1, 2])
    with pytest.raises(ValueError, match=HERE + ".*name the axes"):
        unnamed((1, 1, 2))


def test_a_sum_is_taken_to_have_the_shape_of_its_terms(recorded):
    def residual(x, y):
        total = x + y
        assert total.shape == x.shape
        return total * 2

    run = recorded(residual, [None], [None])
    np.testing.assert_array_equal(run((2,), (1,)), [4, 6])
    with pytest.raises(ValueError, match=HERE):
        run((1,), (2,))


@pytest.mark.parametrize("factor", [0.7, 0.1, 1 / 3, 0.7071])
def test_a_scaled_size_is_rounded_as_in_eager_code(recorded, factor):
    def last_column(x):
        return F.interpolate(x, scale_factor=[1, factor])[..., -1]

    run = recorded(last_column, [1, 1, 1, None])
    for width in 10, 30, 90, 170:  # 90 * 0.7 is just below 63
        assert run((1, 1, 1, width)) == last_column(paddle.to_tensor(counting(1, 1, 1, width))).item()


def test_deeply_nested_sizes_stay_short(recorded):
    def chain(x, y):
        for _ in range(16):
            x = paddle.concat([x, y])[: x.shape[0] - 1] + x[1:].sum()
        return x

    assert recorded(chain, [None], [None])((18,), (2,)).shape == (2,)


def test_an_empty_batch_leaves_running_statistics_alone():
    norm = paddle.nn.BatchNorm1D(2, momentum=0.5)
    run = varying.as_program(lambda x: [norm(x), norm._mean], [static.InputSpec([None, 2], name="x")], None)
    for rows, mean in (0, [0, 0]), (1, [0, 0]), (2, [1, 1.5]):
        np.testing.assert_array_equal(run([counting(rows, 2)])[1], mean)


@pytest.mark.parametrize("shape", [(3, 3), (2, 5), (6, 4), (1, 4), (7, 7)])
def test_a_predictor_takes_diagonals_of_open_sizes(tmp_path, shape):
    paddle.jit.save(lambda x: x.diagonal(1) * 2, tmp_path / "m", [static.InputSpec([None, None])])
    config = paddle.inference.Config(str(tmp_path / "m.json"), str(tmp_path / "m.pdiparams"))
    (found,) = paddle.inference.create_predictor(config).run([paddle.to_tensor(counting(*shape))])
    np.testing.assert_array_equal(found.numpy(), 2 * counting(*shape).diagonal(1))


@pytest.mark.parametrize("shapes", [((1,), (3,)), ((3,), (1,)), ((2,), (2,)), ((1,), (0,)), ((0,), (0,))])
def test_a_gradient_is_summed_where_a_size_was_one(recorded, shapes):
    def slope(x, y):
        x.stop_gradient = False
        return paddle.grad((x * y).sum(), x)[0]

    wanted = slope(*(paddle.to_tensor(counting(*shape)) for shape in shapes))
    np.testing.assert_array_equal(recorded(slope, [None], [None])(*shapes), wanted.numpy(), strict=True)


def test_each_result_of_a_call_needs_what_the_call_assumed(recorded):
    run = recorded(lambda x: x.split([2, -1])[1], [None])
    np.testing.assert_array_equal(run((3,)), [3])
    with pytest.raises(ValueError, match=HERE):
        run((1,))


def test_a_loop_may_grow_or_never_run(recorded):
    def doubled(x):
        return static.nn.while_loop(lambda z: z.numel() < 4, lambda z: paddle.concat([z, z]), [x])[0]

    run = recorded(doubled, [None])
    np.testing.assert_array_equal(run((4,)), [1, 2, 3, 4])
    np.testing.assert_array_equal(run((2,)), [1, 2, 1, 2])
