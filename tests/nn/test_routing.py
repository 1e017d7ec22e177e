"""Routing tokens to experts, which Paddle cannot run on a CPU."""

import numpy as np
import pytest

from oarlock import paddle
from oarlock.paddle.incubate.nn import functional as fused

X = [[1.0], [2.0], [3.0]]
CHOICES = [[1, 0], [1, 2], [0, 1]]


@pytest.mark.parametrize(
    ("pad", "first", "reverse", "tokens", "rows", "kept"),
    [
        (False, 0, False, [2, 0, 0, 1, 1], [[2, 3, 0], [1, 4, 0]], [[1, 1], [1, 1], [1, 0]]),
        (True, 0, False, [2, 0, 0, 1, 1, -1], [[2, 3, 0], [1, 4, 0]], [[1, 1], [1, 1], [1, 0]]),
        (False, 1, False, [0, 1, 1], [[0, 1, 0], [0, 2, 0]], [[1, 0], [1, 1], [0, 0]]),
        (False, 0, True, [2, 0, 1, 2, 1], [[0, 2, 0], [1, 4, 3]], [[0, 1], [1, 1], [1, 1]]),
    ],
)
def test_full_experts_drop_choices(pad, first, reverse, tokens, rows, kept):
    given = paddle.to_tensor(X), paddle.ones([3, 2]), paddle.to_tensor(CHOICES, "int32")
    found = fused.moe_gate_dispatch_partial_nosoftmaxtopk(*given, 2, 2, 3, pad, first, 3, reverse)
    sent = [[token + 1] for token in tokens]
    assert [x.tolist() for x in found] == [sent, kept, rows, tokens, [2, 3, 1], [0 if first else 2, 2, 1]]


def test_dispatching_and_combining_weigh_each_tokens_experts():
    chance = np.random.default_rng(0)
    x, gates = (paddle.to_tensor(chance.random(shape), stop_gradient=False) for shape in ((5, 3), (5, 4)))
    bias = paddle.to_tensor([0.0, 9, 0, 0], "float64")
    rows, weights, index, ends, choices = fused.moe_gate_dispatch(x, gates, bias, 2, 5, True)
    assert choices[:, 0].tolist() == [1] * 5
    assert ends.tolist() == fused.int_bincount(choices, 0, 4).cumsum().tolist()
    outputs = rows * paddle.arange(1, 5, dtype="float64").repeat_interleave(5).unsqueeze(1)
    found = fused.moe_combine(outputs, weights, index.t())
    wanted = x * (gates.take_along_axis(choices, 1) * (choices + 1).astype("float64")).sum(1, keepdim=True)
    seed = paddle.to_tensor(chance.random((5, 3)))
    by_rows, by_weights = paddle._C_ops.moe_combine_grad(outputs, weights, index.t(), seed)
    ours = [found, *paddle.grad(found, [x, gates, outputs, weights], seed)]
    for one, other in zip(ours, [wanted, *paddle.grad(wanted, [x, gates], seed), by_rows, by_weights.sum(2)]):
        np.testing.assert_allclose(one.numpy(), other.numpy())


def test_experts_are_numbered_across_groups_modalities_and_ranks():
    ids = paddle.to_tensor([[0, 1], [1, 0]])
    assert fused.expand_modality_expert_id(ids, 0, 2, 0, True).tolist() == [[0, 3], [1, 2]]
    assert fused.expand_modality_expert_id(ids, 2, 2, 1, True).tolist() == [[2, 7], [3, 6]]
    found = fused.build_src_rank_and_local_expert_id(paddle.to_tensor([1, 2, 0, 1]), [1, 2, 0, 1], 2)
    assert [x.tolist() for x in found] == [[0, 0, 0, 1], [0, 1, 1, 1]]
