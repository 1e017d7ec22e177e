"""Collectives as operators: what waits for what, gradients, programs, and failures. On two ranks."""

import time
from pathlib import Path

import numpy as np
import paddle
import paddle.distributed as dist
import pytest
from mpi4py import MPI
from paddle import nn
from paddle.distributed import fleet

from oarlock import plugin
from oarlock.devices import observation
from oarlock.distributed import collectives, communicator, progress
from oarlock.runtime.lazy import outstanding
from oarlock.runtime.tensor import state

fleet.init(is_collective=True)
rank, both = dist.get_rank(), (0, 1)
other = 1 - rank
weight = paddle.create_parameter([4], "float32", default_initializer=nn.initializer.Constant(rank + 1))


def await_file(name):
    while not Path(name).exists():
        time.sleep(0.005)


class Plans(observation.Observation):
    def __init__(self):
        super().__init__()
        self.plans = []

    def note_plan(self, graph, device, started):
        self.plans.append([node.op.name for node in graph.nodes])


# Nothing is run or sent until a value is read, and then all is one graph.
weight.numpy()
with observation.watched_by(Plans()) as seen:
    sent, x = communicator.bytes_sent(), weight * 2
    dist.all_reduce(x)
    dist.all_gather(rows := [], x + rank)
    y = rows[1] - rows[0]
    assert not seen.plans and communicator.bytes_sent() == sent
    assert y.tolist() == [1] * 4
assert len(seen.plans) == 1 and {"all_reduce", "all_gather"} <= set(seen.plans[0])

# Ranks may read at different points.
for reader in both:
    x = weight * 1
    for _ in range(3):
        dist.all_reduce(x)
        x.numpy() if rank == reader else None
    assert dist.broadcast_object_list([rank], 0) is None and x.tolist() == [12] * 4

# With `sync_op=False`, one rank goes on before the other has begun, and data moves while neither waits.
large = paddle.to_tensor(np.full(1 << 20, rank + 1, "float32"))
if rank == 1:
    await_file("gone on")
sent, task = communicator.bytes_sent(), dist.all_reduce(large, sync_op=False)
if rank == 0:
    assert (weight + 1).tolist() == [2] * 4 and not task.is_completed()
    Path("gone on").touch()
while progress._running:
    time.sleep(0.005)
assert communicator.bytes_sent() - sent == 4 * (1 << 20) + 16
assert task.is_completed() and large.min().item() == large.max().item() == 3
dist.all_gather(rows := [], weight * 1, sync_op=False)  # a use waits by itself
assert (rows[0] + rows[1]).tolist() == [3] * 4

# A rank that waits for the other by its own means does not keep it waiting.
outstanding._IDLE_SECONDS = 0.05
dist.all_reduce(x := weight * 1)
if rank == 0:
    assert x.tolist() == [3] * 4
    Path("read").touch()
await_file("read")
outstanding._IDLE_SECONDS = 60

# Gradients, of the sum of the ranks' losses.
random = np.random.default_rng(0)
inputs = random.standard_normal((2, 4, 6))
formulas = {
    "all_reduce": ((), lambda xs, n: xs[0] + xs[1]),
    "all_gather": ((1,), lambda xs, n: paddle.concat(xs, 1)),
    "reduce_scatter": ((-1, "avg"), lambda xs, n: ((xs[0] + xs[1]) / 2).split(2, 1)[n]),
    "all_to_all": ((1, 0), lambda xs, n: paddle.concat([x.split(2, 1)[n] for x in xs])),
    "broadcast": ((1,), lambda xs, n: xs[1] + 0 * xs[0]),
}
for name, (arguments, formula) in formulas.items():
    xs = [paddle.to_tensor(x, stop_gradient=False) for x in inputs]
    total = sum((formula(xs, n) * (n + 1)).sin().sum() for n in both)
    first = paddle.grad(total, xs, create_graph=True)
    second = paddle.grad(sum(g.square().sum() for g in first), xs)
    for sync in True, False:
        y = getattr(collectives, name)(xs[rank], both, *arguments, sync=sync)
        (slope,) = paddle.grad((y * (rank + 1)).sin().sum(), xs[rank], create_graph=True)
        (curve,) = paddle.grad(slope.square().sum(), xs[rank])
        for found, wanted in (y, formula(xs, rank)), (slope, first[rank]), (curve, second[rank]):
            np.testing.assert_allclose(found.numpy(), wanted.numpy(), atol=1e-12, err_msg=name)
dist.all_reduce(x := weight * 3)  # as in Paddle, the tape does not see this
assert paddle.grad(x.sum(), weight)[0].tolist() == [3] * 4

# Buckets set out while earlier layers' gradients are still to be computed.
layers = nn.Sequential(*(nn.Linear(16, 16) for _ in range(4)))
model = paddle.DataParallel(layers, comm_buffer_size=1000 / 2**20)
batch = paddle.to_tensor(np.ones((2, 16), "float32"))
with observation.watched_by(Plans()) as seen:
    model(batch).sum().backward()
(plan,) = seen.plans
order = [name for name in plan if name in ("linear_grad", "all_reduce_start", "wait")]
starts = [n for n, name in enumerate(order) if name == "all_reduce_start"]
assert order[starts[0] :].count("linear_grad") >= 2 and order.index("wait") > starts[-1], order

# A failure never repeats communication, and loses only what needed it.
kept, x = weight + 1, weight * 1
dist.all_reduce(x)
stray = paddle.gather(x, paddle.to_tensor([9]))
with pytest.raises(IndexError):
    stray.numpy()
assert kept.tolist() == [rank + 2] * 4
with pytest.raises(RuntimeError, match="has no value"):
    x.numpy()
dist.all_reduce(x := weight[: rank + 2] * 1)
with pytest.raises(RuntimeError, match=r"float32\[2\], but rank 1 is in .*float32\[3\] .*recorded\.py:\d+"):
    x.numpy()
with pytest.raises(ValueError, match="rank 0 sends 2 elements to rank 1, which awaits 3"):
    dist.alltoall_single(paddle.zeros([4 + rank]), paddle.ones([4]), None, [2 + rank, 2])
    paddle.device.synchronize()


# A device that claims a collective gets it whole, and the rest go through the host without falling back.
class Card(plugin.KernelDevice):
    name, kernels, falls_back = "card", plugin.Kernels(), False
    upload = download = staticmethod(np.array)

    @kernels.add("all_reduce", ["float32"])
    def all_reduce(self, result, x, *, ranks, kind):
        return MPI.COMM_WORLD.allreduce(x)


with state.on(Card()):
    sent, x = communicator.bytes_sent(), paddle.to_tensor([rank + 1.0])
    dist.all_reduce(x, sync_op=False).wait()
    assert x.tolist() == [3] and communicator.bytes_sent() == sent
    dist.broadcast(x := paddle.to_tensor([rank + 1.0]), 1, sync_op=False)
    assert x.tolist() == [2] and communicator.bytes_sent() > sent

# Programs communicate in each run, and replicas of one train alike.
paddle.enable_static()
paddle.seed(rank)
main, startup, executor = paddle.static.Program(), paddle.static.Program(), paddle.static.Executor()
with paddle.static.program_guard(main, startup):
    x = paddle.static.data("x", [None, 2])
    layer = nn.Linear(2, 1, bias_attr=False)
    dist.all_gather(rows := [], x, sync_op=False).wait()
    swapped = paddle.zeros_like(x)
    for task in dist.batch_isend_irecv(
        [dist.P2POp(dist.irecv, swapped, other), dist.P2POp(dist.isend, x, other)]
    ):
        task.wait()
    dist.barrier()
    (slope,) = paddle.static.gradients(collectives.all_reduce(layer.weight * 1, both).sum(), layer.weight)
    fleet.distributed_optimizer(paddle.optimizer.SGD(1.0)).minimize((y := layer(x)).sum())
executor.run(startup)
with pytest.raises(ValueError, match="a model file cannot communicate"):
    paddle.static.save_inference_model(f"model{rank}", [x], rows, executor, program=main)
paddle.static.save_inference_model(f"model{rank}", [x], [y], executor, program=main)
weights = [paddle.static.global_scope().find_var(layer.weight.name).get_tensor().__array__()]
for count in 1, 3, 2:
    fed = np.full((count, 2), rank, "float32")
    found = executor.run(main, {"x": fed}, [rows[1], swapped, slope, layer.weight])
    assert [y.tolist() for y in found[:3]] == [[[1, 1]] * count, [[other] * 2] * count, [[2], [2]]]
    np.testing.assert_allclose(found[3], weights[-1] - count / 2, atol=1e-6)
    weights.append(found[3])
paddle.disable_static()
dist.all_gather_object(everyone := [], weights)
np.testing.assert_array_equal(*everyone)

# Ranks that wait for each other in different ways are both told.
progress._SUSPICIOUS_SECONDS, lone = 0.05, (1, 0)
communicator.in_order(lone, "")
with pytest.raises(RuntimeError, match=f"wait for each other: rank {rank} needs .* but rank {other} needs"):
    collectives.all_reduce(paddle.ones([1]), lone) if rank else dist.recv(paddle.ones([1]), 1)
    paddle.device.synchronize()

# What is only recorded when a rank ends still runs.
dist.all_reduce(x := weight * 1)
if rank == 0:
    assert x.tolist() == [3] * 4
print("finished")
