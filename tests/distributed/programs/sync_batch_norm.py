"""Normalises unequal shares of a batch, beside a plain layer that gets the whole of it."""

import numpy as np
import paddle
import paddle.distributed as dist
from paddle import nn

rank, random = dist.get_rank(), np.random.default_rng(0)
for layout, ends in ("NCHW", [0, 1, 5]), ("NHWC", [0, 5, 5]):
    mine = slice(*ends[rank : rank + 2])
    data, pull = random.standard_normal((2, 5, 3, 2, 3), "float32")
    data += 10 + np.arange(5).reshape(-1, 1, 1, 1)  # the ranks' own means differ
    plain = nn.BatchNorm2D(3, data_format=layout)
    synced = nn.SyncBatchNorm.convert_sync_batchnorm(nn.BatchNorm2D(3, data_format=layout))
    whole, share = (paddle.to_tensor(x, stop_gradient=False) for x in (data, data[mine]))
    wanted, found = plain(whole), synced(share)
    (wanted * paddle.to_tensor(pull)).sum().backward()
    (found * paddle.to_tensor(pull[mine])).sum().backward()
    np.testing.assert_allclose(found.numpy(), wanted.numpy()[mine], atol=1e-5)
    np.testing.assert_allclose(share.grad.numpy(), whole.grad.numpy()[mine], atol=1e-5)
    for ours, theirs in zip(synced.parameters(), plain.parameters(), strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-5)
        if not ours.stop_gradient:
            dist.all_reduce(ours.grad)
            np.testing.assert_allclose(ours.grad.numpy(), theirs.grad.numpy(), atol=1e-4)
if rank == 0:  # evaluation waits for nobody
    np.testing.assert_allclose(synced.eval()(whole).numpy(), plain.eval()(whole).numpy(), rtol=1e-5)
print("finished")
