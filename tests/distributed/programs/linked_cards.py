"""The example plug-in's own collective, in its stream. On two ranks."""

import time

import numpy as np
import paddle
import paddle.distributed as dist
import pytest

import oarlock
from oarlock.distributed import communicator

dist.init_parallel_env()
rank = dist.get_rank()
assert paddle.get_device() == f"abacus:{rank}"
model = paddle.DataParallel(paddle.nn.Linear(2, 1))
paddle.device.synchronize()
sent = communicator.bytes_sent()
with oarlock.observe() as seen:
    model(paddle.full([1, 2], rank + 1.0)).sum().backward()
    np.testing.assert_array_equal(model._layers.weight.grad.numpy(), [[1.5], [1.5]])
    dist.all_reduce(x := paddle.to_tensor([rank + 3]), dist.ReduceOp.MAX)
    assert x.tolist() == [4]
assert seen.kernels[f"abacus:{rank}: all_reduce"].calls == 2 and communicator.bytes_sent() == sent
dist.broadcast(x := paddle.to_tensor([rank]) * 2, 1)  # it has no kernel for this
assert x.tolist() == [2]
with pytest.raises(RuntimeError, match="different calls"):
    dist.all_reduce(x := paddle.ones([rank + 1]))
    x.numpy()

# A rank that ends first still does what it has queued.
if rank == 0:
    paddle.device.current_stream()._queue.call(lambda: time.sleep(0.3))
dist.all_reduce(x := paddle.to_tensor([1.0]))
assert rank == 0 or x.tolist() == [2]
print("finished")
