"""The last of three ranks ends early. The others are told so wherever they need it, and go on without it."""

import os
import sys
from pathlib import Path

import paddle
import paddle.distributed as dist

rank, x = dist.get_rank(), paddle.ones([2])
used, unused, survivors = dist.new_group([1, 2]), dist.new_group([0, 2]), dist.new_group([0, 1])
model = paddle.DataParallel(paddle.nn.Linear(2, 1))
sharded = dist.shard_tensor(paddle.ones([6]), dist.ProcessMesh([0, 1, 2]), [dist.Shard(0)])
dist.save_state_dict({"step": paddle.to_tensor(1)}, "saved")
if rank > 0:
    dist.barrier(used)
if rank == 2:
    dist.isend(paddle.arange(1_000_000), 0)
    {"sys": sys.exit, "os": os._exit}[sys.argv[3]](0)


def is_told(wait):
    try:
        wait()
    except RuntimeError as error:
        return f"rank 2 has ended, but rank {rank} needs it" in str(error)


def poll():
    task = dist.irecv(x, 2)
    while not task.is_completed():
        pass


waits = {
    "backward": lambda: model(x).sum().backward(),
    "a group": lambda: dist.barrier(used if rank else unused),
    "barrier": dist.barrier,
    "all_reduce": lambda: dist.all_reduce(x),
    "broadcast": lambda: dist.broadcast(x, 0),
    "objects": lambda: dist.all_gather_object([], rank),
    "send": lambda: (dist.send(paddle.ones([1_000_000]), 2), paddle.device.synchronize()),
    "recv": lambda: dist.recv(x, 2),
    "poll": poll,
    "sharded": sharded.numpy,
    "save": lambda: dist.save_state_dict({"step": paddle.to_tensor(2)}, "saved"),
}
# Only a rank's first wait has begun before it hears the news, so the caller chooses that one.
first = waits.pop(sys.argv[1 + rank])
assert is_told(first)
if rank == 0:  # what the rank began before its end still arrives
    dist.recv(parting := paddle.zeros([1_000_000], "int64"), 2)
    assert parting[-1].item() == 999_999
for name, wait in waits.items():
    assert is_told(wait), name
dist.all_reduce(x, group=survivors)
assert x.tolist() == [2, 2] and dist.load_merged_state_dict(Path("saved"))["step"].item() == 1
print("finished")
