"""On two ranks."""

import os
import resource
import signal

import numpy as np
import paddle
import paddle.distributed as dist
import pytest

rank, mesh = dist.get_rank(), dist.ProcessMesh([0, 1])
whole = np.arange(600_000, dtype="float32").reshape(600, 1000)


def halves(array):
    part = paddle.to_tensor(array[300 * rank : 300 * rank + 300])
    return dist.ShardedWeight("w", part, (300, 1000), (600, 1000), (300 * rank, 0))


def saved():
    return dist.load_merged_state_dict("folder")


# In the background, while training changes the tensors and the ranks go on talking.
replicas = {f"r{n}": paddle.to_tensor(whole + n) for n in range(4)}
columns = dist.shard_tensor(whole, mesh, [dist.Shard(1)])
task = dist.save_state_dict({"w": halves(whole), "c": columns, **replicas}, "folder", async_save=True)
for x in (columns, *replicas.values()) * 5:
    x.add_(paddle.ones([1]))
    dist.all_reduce(paddle.to_tensor(x.sum().item()))
task.wait()
assert all(np.array_equal(saved()[key], whole) for key in ("w", "c", "r0"))
sizes = [os.path.getsize(f"folder/{name}") for name in os.listdir("folder") if name.startswith("rank")]
assert len(sizes) == 2 and all(3 * whole.nbytes < size < 3.01 * whole.nbytes for size in sizes)
dist.barrier()

# One rank's trouble is everyone's, and the old checkpoint stays.
before = sorted(os.listdir("folder"))
with pytest.raises((ValueError, RuntimeError), match="<lambda>"):
    dist.save_state_dict({"w": halves(-whole), "odd": (lambda: 1) if rank else 1}, "folder")
with pytest.raises(ValueError, match=r"'w': its pieces \[0:300, 0:1000\] and \[200:500, 0:1000\] overlap"):
    (piece := halves(whole)).global_offset = (200 * rank, 0)
    dist.save_state_dict({"w": piece}, "folder")
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
limits = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]) if rank else limits)
with pytest.raises((OSError, RuntimeError), match="File too large"):
    dist.save_state_dict({"w": halves(-whole)}, "folder")
resource.setrlimit(resource.RLIMIT_FSIZE, limits)
dist.barrier()
assert sorted(os.listdir("folder")) == before and np.array_equal(saved()["w"], whole)

unequal = {
    "p": paddle.create_parameter([2], "float32", default_initializer=paddle.nn.initializer.Constant(rank))
}
if rank == 0:
    with pytest.warns(UserWarning, match="different values of p"):
        dist.save_state_dict(unequal, "other")
else:
    dist.save_state_dict(unequal, "other")
dist.save_state_dict({"w": halves(2 * whole)}, "last", async_save=True)  # which nobody waits for
print("finished")
