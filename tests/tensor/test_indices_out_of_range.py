"""Whatever takes an index refuses one that is out of range, in generated code as on NumPy."""

import numpy as np
import pytest

from oarlock import paddle
from oarlock.paddle import nn
from oarlock.paddle.nn import functional as F

SIZE = 4
WRAPS_TO_ONE = 2**32 + 1  # if it is narrowed to int32

# In each, `i` is the int64 vector `[1, n]`, and the axis or the classes that it indexes number `SIZE`.
FROM_EITHER_END = """
x(4, 2)[i]
x(2, 4)[:, i]
x(4, 4)[ids(0, 0), i]
x(4, 2)[i.tolist()]
x(4, 2)[i[1]]
x(4, 2)[int(i[1])]
paddle.shape(x(1, 2, 3, 4))[i]
assigned(x(4, 2), i)
assigned(x(4, 2), i[1])
assigned(x(4, 2), (i, 0))
x(4).item(int(i[1]))
paddle.gather(x(4, 2), i)
paddle.gather(paddle.shape(x(1, 2, 3, 4)), i)
paddle.gather(x(2, 4), 1, i[None])
paddle.gather_nd(x(2, 4), paddle.stack([ids(0, 0), i], 1))
paddle.index_select(x(2, 4), i, -1)
paddle.take(x(2, 2), i)
paddle.take_along_axis(x(2, 4), i[None], 1)
paddle.put_along_axis(x(2, 4), i[None], 1.0, 1)
paddle.put_along_axis(x(2, 4), i[None], 1.0, 1, "mean")
paddle.put_along_axis(x(2, 4), i[None], 2.0, 1, "mul")
paddle.scatter_reduce(x(2, 4), 1, i[None], x(1, 2), "amax", include_self=False)
paddle.scatter_add(x(2, 4), 1, i[None], x(1, 2))
paddle.scatter(x(4, 2), i, x(2, 2))
paddle.scatter(x(4, 2), i, x(2, 2), overwrite=False)
paddle.scatter_nd(i[:, None], x(2), [4])
paddle.scatter_nd_add(x(4, 2), i[:, None], x(2, 2))
paddle.index_add(x(4, 2), i, 0, x(2, 2))
paddle.index_fill(x(2, 4), i, 1, 0.0)
paddle.index_put(x(4, 2), (i,), x(2, 2))
x(4, 2).index_put_((i,), x(2, 2), accumulate=True)
paddle.select_scatter(x(4, 2), x(2), 0, int(i[1]))
paddle.narrow(x(4), 0, i[1], 1)
paddle.searchsorted(x(4), x(2), sorter=paddle.concat([i, ids(0, 2)]))
"""
# Where a negative number ends a list, the case puts a real fault in its place.
FROM_THE_START = """
paddle.index_sample(x(1, 4), i[None])
paddle.multiplex([x(2, 2)] * 4, i[:, None])
paddle.shard_index(i[:, None], 4, 2, 0)
paddle.crop(x(4), [1], i[1:])
paddle.as_strided(x(4), [2], [int(i[1])])
paddle.linalg.lu_unpack(x(4, 2), i + 1)[0]
paddle.linalg.lu_solve(x(4, 1), paddle.eye(4), paddle.concat([i + 1, ids(3, 4)]))
F.embedding(i, x(4, 2))
F.embedding(i, x(4, 2), max_norm=1.0, scale_grad_by_freq=True)
nn.Embedding(4, 2, padding_idx=0)(i)
F.one_hot(i, 4)
F.cross_entropy(x(2, 4), i)
F.cross_entropy(x(2, 4), i, x(4), label_smoothing=0.1)
F.softmax_with_cross_entropy(x(2, 4), i[:, None])
F.nll_loss(x(2, 4), i, x(4))
F.dice_loss(x(2, 4), i[:, None])
F.multi_margin_loss(x(2, 4), i)
F.multi_label_margin_loss(x(1, 4), paddle.concat([(i < 0).where(-2, i), ids(-1, -1)])[None])
F.hsigmoid_loss(x(2, 3), i, 4, x(3, 3))
F.hsigmoid_loss(x(1, 3), ids(0), 4, x(4, 3), None, (i < 0).where(4, i)[None], ids(0, 1)[None])
F.adaptive_log_softmax_with_loss(x(2, 3), i, x(3, 3), [[x(3, 2), x(2, 2)]], [2, 4])[0]
F.margin_cross_entropy(x(2, 4), i)
F.class_center_sample(i, 4, 3)[0]
F.max_unpool1d(x(1, 1, 2), i[None, None], 2)
F.max_unpool2d(x(1, 2, 1, 1), i.reshape([1, 2, 1, 1]), 2)
F.max_unpool3d(x(1, 2, 1, 1, 1), i.reshape([1, 2, 1, 1, 1]), [1, 2, 2])
F.gather_tree(paddle.ones([2, 1, 4], "int64"), i.tile([2, 1, 2]))
F.ctc_loss(x(5, 1, 4), i[None], ids(5), ids(2))
F.ctc_loss(x(3, 2, 2), ids(1, 1)[:, None], i, ids(1, 1))
F.ctc_loss(x(5, 2, 2), ids(1).tile([2, 3]), ids(5, 5), i)
F.rnnt_loss(x(1, 2, 3, 4), i[None], ids(2), ids(2))
F.rnnt_loss(x(2, 3, 2, 2), ids(1, 1)[:, None], i, ids(1, 1))
F.rnnt_loss(x(2, 2, 4, 2), ids(1).tile([2, 3]), ids(2, 2), i)
F.sparse_attention(*[x(1, 1, 4, 2)] * 3, ids(0, 1, 2, 2, 2)[None, None], i[None, None])
F.sparse_attention(*[x(1, 1, 1, 2)] * 3, i[None, None], ids(0, 0, 0)[None, None])
F.flash_attention.flash_attn_unpadded(*[x(3, 1, 2)] * 3, i, ids(0, 3), 3, 3, 1.0)[0]
F.flash_attention.flash_attn_unpadded(*[x(3, 1, 2)] * 3, ids(0, 3), i[1] - ids(0, 0), 3, 3, 1.0)[0]
"""
CASES = [(text, -SIZE - 1) for text in FROM_EITHER_END.strip().splitlines()]
CASES += [(text, -1) for text in FROM_THE_START.strip().splitlines()]


def x(*shape):
    return paddle.to_tensor(np.linspace(0.1, 0.9, np.prod(shape), dtype="float32").reshape(shape))


def ids(*numbers):
    return paddle.to_tensor(numbers, "int64")


def assigned(target, index):
    target[index] = 1.0
    return target


def computed(text, n):
    names = {"paddle": paddle, "nn": nn, "F": F, "x": x, "ids": ids, "assigned": assigned}
    return np.asarray(eval(text, names | {"i": ids(1, n)}))


@pytest.mark.parametrize("compiled", [True, False], ids=["compiled", "first-sight"])
@pytest.mark.parametrize(("text", "too_negative"), CASES)
def test_an_index_out_of_range_is_refused(text, too_negative, compiled, guarded, set_tiers):
    set_tiers("always" if compiled else "auto")
    for n in (SIZE, too_negative, WRAPS_TO_ONE, 1 - 2**32):
        with pytest.raises((IndexError, ValueError), match=r"out of|must be from|not fit|are not all in"):
            computed(text, n)
    assert np.isfinite(computed(text, SIZE - 1)).all()
