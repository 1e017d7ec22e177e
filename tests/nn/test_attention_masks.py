"""The masks of `attn_bias`, and attention under each."""

import numpy as np
import pytest
from scipy.special import softmax

from oarlock import paddle
from oarlock.paddle.incubate.nn import attn_bias as masks
from oarlock.paddle.incubate.nn.memory_efficient_attention import (
    BlockDiagonalCausalMask,
    memory_efficient_attention,
)

PADDED = masks.BlockDiagonalCausalWithOffsetPaddedKeysMask.from_seqlens
BLOCKS = masks.BlockDiagonalMask.from_seqlens
# Each mask, and for each query the keys that it sees.
PICTURES = {
    "causal": (masks.LowerTriangularMask, "x.. xx. xxx"),
    "blocks": (lambda: BLOCKS([2, 1], [1, 3]), "x... x... .xxx"),
    "causal blocks": (lambda: BlockDiagonalCausalMask.from_seqlens([1, 2]), "x.. .x. .xx"),
    "oblong blocks": (lambda: BLOCKS([2, 1], [3, 2]).make_causal(), "x.... xx... ...x."),
    "padded": (lambda: PADDED([2, 1], 3, [3, 2]), "x..... xx.... ...x.."),
    "offsets": (lambda: PADDED([2, 1], 3, [3, 2], paddle.to_tensor([1, 5])), "xx.... xxx... ...xx."),
}  # fmt: skip


def attended(q, k, v, bias):
    scores = np.einsum("bqhd,bkhd->bhqk", q.numpy(), k.numpy()) / 2 + bias
    return np.einsum("bhqk,bkhd->bqhd", softmax(scores, -1), v.numpy())


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("name", PICTURES)
def test_attention_follows_the_picture(name, batch):
    paddle.seed(0)
    make, picture = PICTURES[name]
    bias = np.where([[mark == "x" for mark in row] for row in picture.split()], 0, -np.inf)
    assert make().materialize([2, *bias.shape]).tolist() == [bias.tolist()] * 2
    q, k, v = (paddle.randn([batch, bias.shape[n], 2, 4]) for n in (0, 1, 1))
    found = memory_efficient_attention(q, k, v, make())
    np.testing.assert_allclose(found.numpy(), attended(q, k, v, bias), atol=1e-5)


def test_a_tensor_is_added_to_the_scores():
    paddle.seed(0)
    x, bias = paddle.randn([2, 3, 2, 4]), paddle.randn([2, 2, 3, 3])
    causal = masks.LowerTriangularMask().add_bias(bias)
    for given, added in (bias, bias), (causal, causal.materialize([3, 3])):
        found = memory_efficient_attention(x, x, x, given)
        np.testing.assert_allclose(found.numpy(), attended(x, x, x, added.numpy()), atol=1e-5)


def test_batches_are_laid_end_to_end_and_taken_apart():
    batches = [paddle.arange(12).reshape([2, 3, 2]), paddle.arange(4).reshape([1, 2, 2])]
    mask, joined = masks.BlockDiagonalMask.from_tensor_list(batches)
    assert (joined.shape, mask.q_seqinfo.seqstart.tolist()) == ([1, 8, 2], [0, 3, 6, 8])
    assert [x.tolist() for x in mask.split(joined)] == [x.tolist() for x in batches]
    with pytest.raises(ValueError, match="total lengths"):
        mask.materialize([7, 8])
