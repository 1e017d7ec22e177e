"""On two ranks: what sharded operators and their gradients send, and how pieces become tensors."""

import contextlib

import numpy as np
import paddle
import paddle.distributed as dist
import paddle.nn.functional as F
import pytest
from paddle.distributed import Partial, Replicate, Shard
from paddle.distributed.auto_parallel.api import dtensor_from_local, dtensor_to_local

from oarlock.distributed import communicator

rank, rng, mesh = dist.get_rank(), np.random.default_rng(0), dist.ProcessMesh([0, 1], ["x"])
WHOLE, ROWS, COLUMNS = Replicate(), Shard(0), Shard(1)
SLACK = 256  # the ranks' agreement on each collective, and single numbers


def close(found, wanted):
    np.testing.assert_allclose(found, wanted, rtol=1e-9, atol=1e-12)


@contextlib.contextmanager
def sending(least, most=None):
    paddle.device.synchronize()
    before = communicator.bytes_sent()
    yield
    paddle.device.synchronize()
    sent = communicator.bytes_sent() - before
    assert least <= sent <= (least + SLACK if most is None else most), sent


def sends(limits, function, arrays, placements, gradients):
    """Within those bytes, forward and backward. The gradients are left with those placements."""
    plain = [paddle.to_tensor(x, stop_gradient=x.dtype.kind != "f") for x in arrays]
    cut = [dist.shard_tensor(x, mesh, [y]) for x, y in zip(plain, placements)]
    wanted = function(*plain)
    wanted.sin().sum().backward()
    with sending(*limits):
        found = function(*cut)
        found.sin().sum().backward()
    close(found.numpy(), wanted.numpy())
    trained = [(x, y) for x, y in zip(cut, plain) if not x.stop_gradient]
    assert [x.grad.placements[0] for x, _ in trained] == gradients
    for x, y in trained:
        close(x.grad.numpy(), y.grad.numpy())


# An embedding sums its result if it is cut by rows, or else sends nothing. Half the table is 32,064 bytes.
words, table = rng.integers(0, 501, (6, 5)), rng.standard_normal((501, 16))
words[0, :3] = 250, 251, 7
for limits, placements, gradient in [
    ([30 * 16 * 8], [WHOLE, ROWS], ROWS),
    ([0], [WHOLE, COLUMNS], COLUMNS),
    ([0], [ROWS, WHOLE], Partial()),
]:
    sends(limits, lambda x, y: F.embedding(x, y, padding_idx=7), [words, table], placements, [gradient])
with pytest.raises(IndexError, match="501"):
    F.embedding(paddle.to_tensor([501]), dist.shard_tensor(table, mesh, [ROWS])).numpy()

# Cross entropy sends a few numbers for each sample if the classes are cut. Half the logits are 24,048 bytes.
logits, labels = rng.standard_normal((12, 501)), rng.integers(0, 501, 12)
labels[3] = -100
for options in {}, {"reduction": "none"}, {"label_smoothing": 0.1}:

    def loss(x, y, options=options):
        return F.cross_entropy(x, y, **options)

    sends([12 * 8, 8 * 12 * 8 + SLACK], loss, [logits, labels], [COLUMNS, WHOLE], [COLUMNS])
    sends([0], loss, [logits, labels], [ROWS, ROWS], [ROWS])

# Attention sends nothing by batch or by heads, even if heads of keys are shared.
query, key, value = (rng.standard_normal((2, 9, heads, 8)) for heads in (4, 2, 2))
mask = rng.random((2, 1, 9, 9)) < 0.8
for by in ROWS, Shard(2):
    for options in {"is_causal": True}, {"attn_mask": paddle.to_tensor(mask)}, {"dropout_p": 0.3}:

        def attend(*heads, options=options):
            paddle.seed(rank if heads[0].is_dist() else 0)
            return F.scaled_dot_product_attention(*heads, **options)

        sends([0], attend, [query, key, value], [by] * 3, [by] * 3)

# Dropout's gradient has the mask of its result, whatever the ranks' seeds.
paddle.seed(rank)
for by in WHOLE, ROWS:
    ones = dist.shard_tensor(np.ones((8, 8)), mesh, [by], stop_gradient=False)
    (dropped := F.dropout(ones)).sum().backward()
    close(ones.grad.numpy(), dropped.numpy())

# A sum over ranks waits until something is not linear, and is then made once, or scattered.
a, b = rng.standard_normal((32, 32)), rng.standard_normal((32, 32))
with sending(0, 0):
    product = dist.shard_tensor(a, mesh, [COLUMNS]) @ dist.shard_tensor(b, mesh, [ROWS])
    mixed = (paddle.concat([product, -product.T]) * 3).reshape([2, 32, 32]).mean(0) - product[::-1] / 2
assert mixed.placements == [Partial()]
wanted = 1.5 * (a @ b - (a @ b).T) - (a @ b)[::-1] / 2
with sending(a.nbytes // 2):
    halves = dist.reshard(mixed, mesh, [COLUMNS])
with sending(a.nbytes):
    results = mixed.tanh(), mixed * mixed
close(halves.numpy(), wanted)
close(results[1].numpy(), wanted**2)
assert (dist.shard_tensor(np.ones(2), mesh, [Partial()]) * np.inf).tolist() == [np.inf] * 2

# A data-parallel gradient is reduced once, however many passes add to it and whatever reads it.
layers = [paddle.nn.Linear(32, 32, bias_attr=False) for _ in range(2)]
for layer, inputs in zip(
    layers, [paddle.to_tensor(a, "float32"), dist.shard_tensor(a, mesh, [ROWS], "float32")]
):
    layer.weight.set_value(b.astype("float32"))
    optimizer = paddle.optimizer.Momentum(
        0.1, parameters=[layer.weight], grad_clip=paddle.nn.ClipGradByGlobalNorm(1)
    )
    with sending(32 * 32 * 4 * inputs.is_dist()):
        for _ in range(3):
            layer(layer(inputs)).square().mean().backward()
        optimizer.step()
np.testing.assert_allclose(layers[1].weight.numpy(), layers[0].weight.numpy(), atol=1e-6)

# Pieces become tensors, and the other way round, with gradients.
for placement, whole, slope in [
    (ROWS, [1, 1, 2, 2], 2 * (rank + 1)),
    (Partial(), [3, 3], 6),
    (Partial(dist.ReduceType.kRedAvg), [1.5, 1.5], 1.5),
]:
    piece = paddle.to_tensor([rank + 1.0] * 2, stop_gradient=False)
    (joined := dtensor_from_local(piece, mesh, [placement])).square().sum().backward()
    assert joined.tolist() == whole and piece.grad.tolist() == [slope] * 2
with pytest.raises(RuntimeError, match="the ranks disagree"):
    dtensor_from_local(paddle.ones([2, 2 + rank]), mesh, [ROWS])
    paddle.device.synchronize()
joined = paddle.Tensor(paddle.ones([2 - rank]), process_mesh=mesh, placements=[ROWS], dims=[3])
paddle.assign(paddle.full([2 - rank], 5.0 + rank), joined._local_value())
assert joined.tolist() == [5, 5, 6] and joined.num_shard == 2
weight = dist.shard_tensor([1.0, 2.0], mesh, [WHOLE], stop_gradient=False)
(dtensor_to_local(weight, mesh, [Partial()]) * (rank + 1)).sum().backward()
assert weight.grad.tolist() == [3, 3]


class OwnSum(dist.LocalLayer):
    def forward(self, x):
        return x.square().sum(0)


rows = dist.shard_tensor(a, mesh, [ROWS], stop_gradient=False)
(total := OwnSum([(mesh, [Partial()])], [None])(rows)).sum().backward()
close(total.numpy(), (a**2).sum(0))
close(rows.grad.numpy(), 2 * a)

# In a static program, placements are notes, and each rank computes the whole.
paddle.enable_static()
noted = dist.shard_tensor(paddle.static.data("x", [32, 32], "float64"), mesh, [COLUMNS])
assert noted.dist_attr().dims_mapping == [-1, 0] and noted.dist_attr().process_mesh == mesh
close(paddle.static.Executor().run(feed={"x": a}, fetch_list=[dist.reshard(noted, mesh, []) * 2])[0], 2 * a)
assert not dist.unshard_dtensor(noted).is_dist_dense_tensor_type()
print("finished")
