"""Each function beside the NumPy formula for it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from oarlock import paddle

RNG = np.random.default_rng(0)
ARRAYS = {
    "x": RNG.standard_normal((2, 3, 4)),
    "m": RNG.standard_normal((3, 4)),
    "s": RNG.standard_normal((4, 4)),
    "v": RNG.standard_normal(4),
    "i": np.array([2, 0, 2]),
    "k": RNG.integers(0, 4, (3, 2)),
    "n": np.array([-7, -1, 0, 5, 9]),
}


def added(base, index, values):
    base = base.copy()
    np.add.at(base, index, values)
    return base


SAME = [
    "x + m", "2 - x", "x * v", "x / 3", "1 / x", "-x", "abs(x)", "x**2", "x**3", "2**x", "abs(x) ** -0.5",
    "abs(x) ** 1.7", "n // 2", "n % -4", "n**2", "n & 6", "n | 1", "n ^ n[::-1]", "~n", "n << 2", "n >> 1",
    "x // 0.3", "x > m", "x <= 0", "n == 5", "n != 0", "m @ s", "x @ v", "v @ s", "v @ v", "x.T",
    "x.reshape([4, -1])", "x.reshape(6, 4)", "x.transpose([2, 0, 1])", "x.flatten()", "x.sum()",
    "x.sum((0, 2))", "x.mean(-1)", "x.max(1)", "x.min()", "x.prod(0)", "x.argmax(1)", "x.argmin()",
    "x.cumsum(1)", "x.cumsum()", "x.argsort(1)", "x.clip(-0.5, 0.2)", "n.clip(0)", "x.round(1)",
    "(x > 1).any(1)", "(x > -1).all()", "x.diagonal(1, 1, 2)", "m.diagonal(-1)", "s.trace()",
    "P.sqrt(abs(x))", "P.exp(x)", "P.log2(abs(x))", "P.log10(abs(x))", "P.floor(x)", "P.sign(n)",
    "P.maximum(x, v)", "P.where(x > 0, x, v)", "P.stack([m, m * 2], -1)", "P.concatenate([m, s])",
    "P.tile(m, [2, 1, 2])", "P.roll(m, 1)", "P.roll(x, [1, -5], [0, 2])", "P.flip(x, [0, 2])", "P.tril(x, 1)",
    "P.triu(m, -1)", "P.diag(v, 1)", "P.diag(v, -2)", "P.diag(m, 1)", "P.moveaxis(x, 0, -1)", "P.sort(x, 1)",
    "P.broadcast_to(v, [2, 4])", "P.outer(v, v)", "P.take_along_axis(m, k, 1)", "P.arange(7, -3, -2)",
    "P.linspace(-1, 2, 7, dtype='float64')", "P.arange(0.5, 2, 0.25, dtype='float64')", "P.argwhere(n)",
    "P.eye(2, 3, dtype='int32')", "P.meshgrid(v, m[:, 0], indexing='xy')[0]", "P.logical_xor(n, n - 5)",
    "P.meshgrid(v, m[:, 0], indexing='ij')[1]", "P.isclose(x, x + 1e-5 * m)",
    "P.nan_to_num(P.log(x))", "P.linalg.norm(m)", "P.linalg.norm(x, 3, 1)", "P.linalg.norm(m, 1, (0, 1))",
    "P.einsum('bij,kj->bik', x, m)", "P.einsum('ii', s)", "P.einsum('...j,j', x, v)", "P.einsum('ij->ji', m)",
    "P.einsum('bij,ij,jk,k->b', x, m, s, v)", "P.einsum('i,j->ij', v, v)",
    "P.einsum('ij,kj->i', m[:, :1], s)",
    "x[1]", "x[-1, 2, 3]", "x[:, ::-2]", "x[..., None, 1:]", "x[5:]", "x[:, i]", "x[[1, 0], :, [-1, 2]]",
    "x[:, k[:, :1] % 3, k]", "x[x > 0]", "x[:, m > 0]", "x[True]", "x[:, []]", "n[::2][[-1]]", "x[:, i[0]]",
]  # fmt: skip
DIFFERENT = {
    "x.reshape([0, -1])": "x.reshape(2, 12)",
    "x.transpose(0, 2)": "x.swapaxes(0, 2)",
    "x.mT": "x.swapaxes(1, 2)",
    "x.flatten(1)": "x.reshape(2, 12)",
    "m.unsqueeze([0, -1]).squeeze([1, 3])": "m[None]",
    "v.expand([2, -1])": "P.stack([v, v])",
    "x.sum(axis=[])": "x.sum()",
    "x.sum(dim=1, keepdim=True)": "x.sum(1)[:, None]",
    "n.mean()": "P.int64(1)",
    "x.var(1)": "x.var(1, ddof=1)",
    "x.std(unbiased=False)": "x.std()",
    "x.logsumexp(1)": "P.log(P.exp(x).sum(1))",
    "x.split([1, -1, 1], -1)[1]": "x[..., 1:3]",
    "x.chunk(2, 2)[1]": "x[..., 2:]",
    "x.unbind(1)[2]": "x[:, 2]",
    "P.slice(x, [1, 2], [1, -3], [99, -1])": "x[:, 1:, -3:-1]",
    "x.gather(i, 1)": "x[:, i]",
    "m.gather(1, k)": "P.take_along_axis(m, k, 1)",
    "s.gather_nd(k)": "s[k[:, 0], k[:, 1]]",
    "s.scatter(i, m, overwrite=False)": "P.stack([m[1], s[1], m[0] + m[2], s[3]])",
    "s.scatter(i, m)": "P.stack([m[1], s[1], m[2], s[3]])",
    "s.index_add(i, 0, m)": "added(s, i, m)",
    "P.scatter_nd(k, v[:3], [4, 4])": "added(s * 0, tuple(k.T), v[:3])",
    "m.put_along_axis(k, 1.0, 1, 'add')": "added(m, (P.arange(3)[:, None], k), 1)",
    "m.masked_fill(m > 0, 7)": "P.where(m > 0, 7, m)",
    "m.masked_select(v > 0)": "m[:, v > 0].ravel()",
    "m.repeat_interleave(2, 0)": "m.repeat(2, 0)",
    "m.repeat_interleave(i, 0)": "m.repeat(i, 0)",
    "x.topk(2).values": "-P.sort(-x)[..., :2]",
    "x.topk(1, 1, largest=False).indices": "x.argmin(1)[:, None]",
    "m.dot(m)": "(m * m).sum(1)",
    "P.matmul(m, m, transpose_x=True)": "m.T @ m",
    "x.scale(2, 1, bias_after_scale=False)": "(x + 1) * 2",
    "P.divide(n, 2, rounding_mode='trunc')": "(n / 2).astype(int)",
    "P.add(x, m, alpha=2)": "x + 2 * m",
    "P.add(m, v, out=P.zeros([1]))": "m + v",
}


@pytest.mark.parametrize(("ours", "formula"), [*zip(SAME, SAME), *DIFFERENT.items()])
def test_a_function_gives_what_numpy_does(ours, formula):
    found = eval(ours, {"P": paddle, **{name: paddle.to_tensor(x) for name, x in ARRAYS.items()}}).numpy()
    with np.errstate(all="ignore"):
        expected = np.asarray(eval(formula, {"P": np, "added": added, **ARRAYS}))
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert_allclose(found, expected, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ("m + s", ValueError, r"add: .*float64\[3, 4\].*float64\[4, 4\]"),
        ("m @ m", ValueError, r"matmul: inner sizes differ: x is float64\[3, 4\], y is float64\[3, 4\]"),
        ("P.concat([m, m.astype('float32')])", ValueError, "concat: dtypes differ"),
        ("P.stack([m, s])", ValueError, r"stack: .*\[3, 4\].*\[4, 4\]"),
        ("x.reshape([5, -1])", ValueError, r"reshape: .*\[5, -1\].*\[2, 3, 4\]"),
        ("x.sum(3)", ValueError, r"sum: axis 3 .*\[2, 3, 4\]"),
        ("x.split(2, 1)", ValueError, r"split: axis 1 of float64\[2, 3, 4\]"),
        ("x.topk(5)", ValueError, "topk: k is 5"),
        ("P.exp([1.0])", TypeError, "exp: x must be a Tensor, not list"),
        ("P.sum(x, axes=1)", TypeError, "sum.*axes"),
        ("P.zeros([2.5])", TypeError, r"zeros: shape .*2\.5"),
        ("P.to_tensor(['a'])", TypeError, "to_tensor: .*U1"),
        ("P.to_tensor([[1], []])", ValueError, "different lengths"),
        ("P.einsum('ij,jk', m, m)", ValueError, "lengths 4 and 3"),
        ("n // 0", ZeroDivisionError, "floor_divide"),
        ("x[2]", IndexError, r"index 2 .*\[2, 3, 4\]"),
        ("v[0, 0]", IndexError, "too many"),
        ("x[v > 0]", IndexError, r"mask of shape \[4\]"),
        ("bool(v)", ValueError, "one element"),
        ("P.no_such_name", AttributeError, "Oarlock does not have it"),
    ],
)
def test_a_wrong_call_names_its_cause(call, error, message):
    with pytest.raises(error, match=message):
        eval(call, {"P": paddle, **{name: paddle.to_tensor(x) for name, x in ARRAYS.items()}})


def test_a_mean_over_an_empty_tensor_has_the_right_shape():
    assert paddle.zeros([3, 0, 5]).mean(-1).numpy().shape == (3, 0)


def test_a_scattering_mask_may_be_the_larger_operand():
    mask = paddle.to_tensor([[True, False], [False, True]])
    assert paddle.to_tensor([1, 2]).masked_scatter(mask, paddle.to_tensor([7, 8])).tolist() == [
        [7, 2],
        [1, 8],
    ]
