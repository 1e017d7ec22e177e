"""On two ranks, which hold three and four of seven classes."""

import numpy as np
import paddle
import paddle.distributed as dist
from paddle.nn import functional as F

dist.init_parallel_env()
rank, labels = dist.get_rank(), paddle.to_tensor([6, 0, 3, 6])
own = slice(3, 7) if rank else slice(0, 3)
cosines = np.random.default_rng(0).uniform(-1, 1, (4, 7))
whole, part = (paddle.to_tensor(x, stop_gradient=False) for x in (cosines, cosines[:, own]))
wanted = F.margin_cross_entropy(whole, labels, scale=4.0, group=False, return_softmax=True)
found = F.margin_cross_entropy(part, labels, scale=4.0, return_softmax=True)
np.testing.assert_allclose(found[0], wanted[0])
np.testing.assert_allclose(found[1], wanted[1][:, own])
np.testing.assert_allclose(paddle.grad(found[0], part)[0], paddle.grad(wanted[0], whole)[0][:, own])

renumbered, kept = F.class_center_sample(labels, part.shape[1], 2)
assert renumbered.tolist() == [3, 0, 2, 3]
assert kept.tolist() in ([[0, 3]] if rank else [[0, 1], [0, 2]])
print("finished")
