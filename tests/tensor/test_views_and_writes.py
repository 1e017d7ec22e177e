import numpy as np
import pytest
from numpy.testing import assert_array_equal

from oarlock import paddle

VALUES = np.arange(24, dtype="float32").reshape(2, 3, 4)
SHARING = [
    "x.reshape([6, 4])", "x.flatten()", "x.unsqueeze(0).squeeze()", "x.T", "x.moveaxis(0, 1)", "x.diagonal()",
    "x.unbind()[1]", "x[:, ::-1]", "x.detach()", "x.cpu()", "x.contiguous()", "x.astype('float32')",
    "x[1].reshape([-1])", "x.T.unsqueeze(1)", "x.data", "x[:, :, 1].flatten()",
]  # fmt: skip
COPYING = [
    "x.split(2)[0]", "x.expand([2, 3, 4])", "x.unstack()[0]", "x.flip(0)", "x[[0]]", "x.cast('float32')",
    "x.clone()", "paddle.assign(x)", "paddle.to_tensor(x)", "x.T.reshape([-1])", "x[:, :2].flatten()",
    "x.tile([1])", "x**1",
]  # fmt: skip


@pytest.mark.parametrize("expression", SHARING + COPYING)
def test_which_results_share_memory(expression):
    x = paddle.to_tensor(VALUES)
    y = eval(expression)
    before = y.numpy()
    x.add_(100)
    assert_array_equal(y.numpy(), before + 100 * (expression in SHARING))
    y.zero_()
    assert int((x == 0).sum()) == y.size * (expression in SHARING)


@pytest.mark.parametrize(
    "statement",
    [
        "x[1] = 7", "x[:, ::-2, 1] = x[0, :2, 0]", "x[0] = x[1:]", "x[x > 20] = -1", "x[x > 20] = [1, 2, 3]",
        "x[:, x[0] > 8] = 0", "x[[1, 0], :, [3, 0]] = x[:, :, 1]", "x[0, [2, 2]] += 1",
        "x.T[1][0] = 9", "x[0] += 1", "x[2:] = 1", "x[..., None, 0] = 2.5",
    ],
)  # fmt: skip
def test_assignment_does_what_numpy_does(statement):
    ours, expected = paddle.to_tensor(VALUES), VALUES.copy()
    exec(statement, {"x": ours})
    exec(statement, {"x": expected})
    assert_array_equal(ours.numpy(), expected)


def test_augmented_assignment_rebinds_the_name():
    x = alias = paddle.zeros([1])
    x += 1
    assert (x.item(), alias.item()) == (1, 0)


def test_an_in_place_change_of_type_leaves_the_base_alone():
    base = paddle.arange(6, dtype="int32")
    view = base.reshape([2, 3])
    assert view.cast_("float32") is view and view.dtype is paddle.float32
    assert (base.tolist(), view.tolist()) == (list(range(6)), [[0, 1, 2], [3, 4, 5]])


def test_an_in_place_reshape_keeps_sharing():
    x = paddle.zeros([4])
    other = x.detach()
    x.reshape_([2, 2])[1] = 1
    assert (x.shape, other.tolist()) == ([2, 2], [0, 0, 1, 1])


def test_a_write_that_does_not_fit_changes_nothing():
    x = paddle.ones([2], "int64")
    for write in (lambda: x.add_(0.5), lambda: x.set_value(np.ones(3, "int64")), lambda: x.copy_([1, 2, 3])):
        with pytest.raises(ValueError, match="int64"):
            write()
    assert x.tolist() == [1, 1]
