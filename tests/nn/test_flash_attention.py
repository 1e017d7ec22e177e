"""The forms that Paddle runs only on a GPU, against attention worked out one query at a time."""

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

from oarlock import paddle
from oarlock.paddle.nn.functional import flash_attention as flash


@pytest.fixture(autouse=True)
def seeded():
    paddle.seed(0)
    with paddle.device_guard("reference"):
        yield


def plain(q, k, v, sees, scale=0.5):
    """For one sequence of `[length, heads, width]` operands."""
    q, k, v = (x.numpy() for x in (q, k, v))
    y, group = np.zeros_like(q), q.shape[1] // k.shape[1]
    for row, head in np.ndindex(q.shape[:2]):
        if seen := [column for column in range(len(k)) if sees(row, column)]:
            y[row, head] = softmax(k[seen, head // group] @ q[row, head] * scale) @ v[seen, head // group]
    return y


def close(tensor, expected):
    np.testing.assert_allclose(tensor.numpy(), expected, atol=1e-5)


@pytest.mark.parametrize(("queries", "keys"), [(2, 5), (4, 2)])
def test_the_last_query_lines_up_with_the_last_key(queries, keys):
    q, (k, v) = paddle.randn([1, queries, 4, 3]), paddle.randn([2, 1, keys, 2, 3])
    q.stop_gradient = False
    y, _ = flash.flash_attention(q, k, v, causal=True, softmax_scale=0.5)
    close(y[0], plain(q[0], k[0], v[0], lambda row, column: column - keys <= row - queries))
    assert paddle.grad(y, q)[0].isfinite().all()


@pytest.mark.parametrize("causal", [False, True])
def test_unpadded_sequences_attend_apart(causal):
    q, (k, v) = paddle.randn([6, 2, 3]), paddle.randn([2, 7, 1, 3])
    bounds = paddle.to_tensor([[0, 2, 2, 5], [0, 3, 4, 7]], "int32")
    y, _ = flash.flash_attn_unpadded(q, k, v, *bounds, 3, 4, 0.5, causal=causal)
    close(y[:2], plain(q[:2], k[:3], v[:3], lambda row, column: column <= row + 1 or not causal))
    close(y[2:5], plain(q[2:5], k[4:], v[4:], lambda row, column: column <= row or not causal))
    close(y[5], 0)
    with pytest.raises(ValueError, match="length must be from 0 to 2, not 3"):
        flash.flash_attn_unpadded(q, k, v, *bounds, 2, 4, 0.5)[0].numpy()


@pytest.mark.parametrize(("padded", "second"), [(True, 3), (False, 2)])
def test_packed_sequences(padded, second):
    qkv, bounds = paddle.randn([6, 4, 1, 3]), paddle.to_tensor([0, 2, 5], "int32")
    y, _ = flash.flash_attn_varlen_qkvpacked(qkv, bounds, bounds, 3, 3, 0.5, varlen_padded=padded)
    expected = np.zeros([6, 2, 3])
    for rows in slice(2), slice(second, second + 3):
        expected[rows] = plain(qkv[rows, :2, 0], qkv[rows, 2], qkv[rows, 3], lambda *_: True)
    close(y, expected)


@pytest.mark.parametrize(
    ("causal", "count", "hides"),
    [
        (True, 1, lambda row, column, start: row < column or row >= start),
        (True, 2, lambda row, column, start, end: row < column or start <= row < end),
        (False, 2, lambda row, column, start, end: row >= start or row < end),
        (False, 4, lambda row, column, a, b, c, d: a <= row < b or c <= row < d),
    ],
)
def test_flashmask_bounds(causal, count, hides):
    q, k, v = paddle.randn([3, 1, 8, 2, 4])
    rng, columns = np.random.default_rng(0), np.arange(8)[:, None]
    below, above = (
        np.sort(rng.integers(columns + 1, 9, (8, 2))),
        np.sort(rng.integers(0, columns + 1, (8, 2))),
    )
    bounds = np.hstack([below, above])[:, [0, 3] if (causal, count) == (False, 2) else range(count)]
    y = flash.flashmask_attention(q, k, v, paddle.to_tensor(bounds[None, None], "int32"), causal=causal)
    close(y[0], plain(q[0], k[0], v[0], lambda row, column: not hides(row, column, *bounds[column])))


def test_flashmask_windows_and_blocks():
    q, k, v = paddle.randn([3, 1, 130, 1, 4])
    blocks = paddle.to_tensor([[[[1, 1], [0, 1]]]], "int32")
    y, totals = flash.flashmask_attention(
        q, k, v, window_size=(2, 1), block_mask=blocks, return_softmax_lse=True
    )
    close(
        y[0], plain(q[0], k[0], v[0], lambda row, column: -2 <= column - row <= 1 and not row >= 128 > column)
    )
    close(totals[0, 0, 0], logsumexp(k.numpy()[0, :2, 0] @ q.numpy()[0, 0, 0] / 2))


def test_sparse_attention_keeps_to_its_pattern_and_masks():
    q, k, v = operands = paddle.randn([3, 1, 3, 1, 4])
    pattern = (paddle.to_tensor([[x]], "int32") for x in ([0, 3, 3, 6], [0, 1, 2, 0, 1, 2, 0]))
    y = paddle.nn.functional.sparse_attention(
        *operands.transpose([0, 1, 3, 2, 4]), *pattern, paddle.to_tensor([[1.0, 0, 1]]), 1 - paddle.eye(3)
    )
    close(y[0, 0], plain(q[0], k[0], v[0], lambda row, column: (row, column) in ((0, 2), (2, 0)))[:, 0])


def test_a_fixed_seed_for_dropout_is_refused():
    x = paddle.ones([1, 1, 1, 1])
    with flash.sdp_kernel(enable_math=True), pytest.raises(NotImplementedError, match="fixed_seed_offset"):
        flash.flash_attention(x, x, x, 0.5, fixed_seed_offset=paddle.to_tensor([1, 2]))
