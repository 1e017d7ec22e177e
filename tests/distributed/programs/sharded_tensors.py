"""On four ranks."""

import copy
import itertools

import numpy as np
import paddle
import paddle.distributed as dist
import pytest
from paddle import nn
from paddle.distributed import Partial, Replicate, Shard

from oarlock.distributed import communicator

rank, rng = dist.get_rank(), np.random.default_rng(0)
line, grid = dist.ProcessMesh([0, 1, 2, 3], ["x"]), dist.ProcessMesh([[0, 1], [2, 3]], ["dp", "mp"])
a, b = rng.standard_normal((10, 6)), rng.standard_normal((6, 8))
close = np.testing.assert_allclose

rows = dist.shard_tensor(a, line, [Shard(0)])
assert rows.shape == [10, 6] and rows.is_dist() and rows.process_mesh.dim_names == ["x"]
assert np.array_equal(rows._local_value().numpy(), a[3 * rank : 3 * rank + 3])
assert not paddle.ones([1]).is_dist() and paddle.ones([1]).placements is None

# Any layout to any other, across meshes too.
halves = dist.ProcessMesh([3, 1])
layouts = [
    (line, [x]) for x in (Shard(0), Shard(-1), Replicate(), Partial(), Partial(dist.ReduceType.kRedMax))
]
layouts += [(grid, list(x)) for x in itertools.product([Shard(0), Shard(1), Partial()], repeat=2)]
for first, second in itertools.product([*layouts, (halves, [Shard(1)])], layouts):
    assert np.array_equal(dist.reshard(dist.shard_tensor(a, *first), *second).numpy(), a), (first, second)

# These keep their shards in place, and send nothing.
columns, inner = dist.shard_tensor(b, line, [Shard(1)]), dist.shard_tensor(b, line, [Shard(0)])
left = dist.shard_tensor(a, line, [Shard(1)])
tiles = dist.shard_tensor(a, grid, [Shard(0)]), dist.shard_tensor(b, grid, [Replicate(), Shard(1)])
sent = communicator.bytes_sent()
quiet = [
    (nn.functional.gelu(rows * 2 + paddle.to_tensor(a[0])).tanh() > 0, [Shard(0)], a * 2 + a[0] > 0),
    (rows.sum(1), [Shard(0)], a.sum(1)),
    (rows.sum(0), [Partial()], a.sum(0)),
    (rows.max(0), [Partial(dist.ReduceType.kRedMax)], a.max(0)),
    (rows.mean(1, keepdim=True), [Shard(0)], a.mean(1, keepdims=True)),
    (rows @ paddle.to_tensor(b), [Shard(0)], a @ b),
    (paddle.to_tensor(a) @ columns, [Shard(1)], a @ b),
    (left @ inner, [Partial()], a @ b),
    (tiles[0] @ tiles[1], [Shard(0), Shard(1)], a @ b),
    (columns.reshape([6, 4, 2]).transpose([1, 0, 2]), [Shard(0)], b.reshape(6, 4, 2).transpose(1, 0, 2)),
]
paddle.device.synchronize()
assert communicator.bytes_sent() == sent
for result, placements, wanted in quiet:
    assert result.placements == placements, (result.placements, placements)
    close(result.numpy().astype(float), wanted, 1e-12)

loss = rows.square().mean()
if rank == 2:
    close(loss.item(), (a**2).mean())

# A read that needs the others is an error if they do something else.
for others in dist.barrier, columns.numpy, rows.sum(0).numpy:
    with pytest.raises(RuntimeError, match=r"the ranks disagree: rank 0 is in .* a read or move"):
        rows.numpy() if rank == 0 else others()

# Writes and views keep the layout.
written, expected = dist.shard_tensor(a, line, [Shard(0)]), a.copy()
view = written[2:7]
view[1] = expected[3] = 5.0
written.add_(paddle.ones([6], "float64"))
assert written.placements == [Shard(0)] and np.array_equal(view.numpy(), expected[2:7] + 1)
written.set_value(a)
assert written.placements == [Shard(0)] and copy.deepcopy(written).placements == [Shard(0)]
assert np.array_equal(written[written > 0].numpy(), a[a > 0]) and "Tensor" in repr(written)
assert not dist.unshard_dtensor(written).is_dist() and np.array_equal(dist.unshard_dtensor(written), a)
assert rows.to("reference").placements == [Shard(0)]
holder = nn.Linear(6, 8)
holder.weight = dist.shard_tensor(holder.weight, line, [Shard(1)])
gathered = dict(holder.full())
assert gathered["bias"] is holder.bias and not gathered["weight"].is_dist()
assert gathered["weight"].name == holder.weight.name and np.array_equal(gathered["weight"], holder.weight)

# Gradients come back in their tensors' layouts, across two stages of a pipeline, and to second order.
early, late = dist.ProcessMesh([0, 1]), dist.ProcessMesh([2, 3])
x = dist.shard_tensor(a, early, [Shard(0)], stop_gradient=False)
w = dist.shard_tensor(b, late, [Shard(1)], stop_gradient=False)
(dist.reshard(x * 3, late, [Replicate()]) @ w).square().sum().backward()
assert (x.grad.process_mesh, x.grad.placements, w.grad.placements) == (early, [Shard(0)], [Shard(1)])
close(dist.reshard(x.grad, line, []).numpy(), 18 * a @ b @ b.T)
close(dist.reshard(w.grad, line, []).numpy(), 18 * a.T @ a @ b)
if rank in (0, 1):
    with pytest.raises(RuntimeError, match=r"none of this tensor's elements, which are on \[2, 3\]"):
        w.numpy()
x = dist.shard_tensor(a, line, [Shard(1)], stop_gradient=False)
(slope,) = paddle.grad((x**3).sum(), x, create_graph=True)
close(paddle.grad(slope.sum(), x)[0].numpy(), 6 * a)

# Replicas stay equal, whatever the ranks' seeds.
paddle.seed(rank)
shared = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
shared[1].weight = shared[0].weight


def first_by_rows(name, layer, mesh):
    if name == "0":
        layer.weight = dist.shard_tensor(layer.weight, mesh, [Shard(0)])


dist.shard_layer(shared, line, first_by_rows)
assert shared[1].weight is shared[0].weight and shared[0].bias.placements == [Replicate()]
dropped = nn.functional.dropout(dist.reshard(shared(paddle.ones([8, 4])), line, []))._local_value()
dist.all_gather(everyone := [], dropped)
assert all(np.array_equal(x, dropped) for x in everyone) and 0 < int((dropped == 0).sum()) < 32

for placements, problem in ([Shard(2)], "cuts an axis"), ([Shard(0), Shard(1)], "more than the mesh's 1"):
    with pytest.raises(ValueError, match=problem):
        dist.shard_tensor(a, line, placements)
with pytest.raises(ValueError, match="has rank 4, but the job has only 4"):
    dist.shard_tensor(a, dist.ProcessMesh([0, 4]), [])
assert grid[1] == late and grid[:, 1].dim_names == ["dp"] and grid.get_dim_size("mp") == 2
assert grid.get_mesh_with_dim("mp").process_ids == [0, 2, 1, 3]
assert grid.get_group("dp").ranks == [rank % 2, rank % 2 + 2]
print("finished")
