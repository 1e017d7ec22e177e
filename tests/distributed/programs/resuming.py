"""`resuming.py LAYOUT` goes on from the checkpoint, if there is one, and prints each step's loss.

It saves after every step. In the third, after the update and before the save, the last rank is killed.
"""

import os
import signal
import sys

import llama
import paddle
import paddle.distributed as dist
from paddle.distributed import fleet
from paddle.distributed.sharding import group_sharded_parallel

STEPS, layout = 8, sys.argv[1]


class WithLoss(paddle.nn.Layer):
    def __init__(self, layers):
        super().__init__()
        self.layers, self.loss = layers, llama.Loss()

    def forward(self, tokens, labels):
        return self.loss(self.layers(tokens), labels)


degrees = {"tensor": {"mp": 2}, "pipeline": {"pp": 2}, "sharding": {"sharding": 2}}.get(layout, {})
llama.arrange(**degrees, accumulate_steps=2, micro_batch_size=llama.BATCH // 2)
layers = llama.pipeline("tensor" if layout == "tensor" else None, num_virtual_pipeline_stages=2)
optimizer = llama.optimizer_of(layers)
if layout == "sharding":
    model, optimizer, _ = group_sharded_parallel(WithLoss(layers), optimizer, "p_g_os")
else:
    model, optimizer = fleet.distributed_model(layers), fleet.distributed_optimizer(optimizer)


def state_at(step):
    weights = layers.sharded_state_dict()
    return {"model": weights, "optimizer": optimizer.sharded_state_dict(weights), "step": step}


first = 0
if os.path.exists("checkpoint"):
    dist.load_state_dict(state := state_at(0), "checkpoint")
    first = state["step"]
for step in range(first, STEPS):
    (loss,) = llama.trained(model, optimizer, [step % llama.STEPS])
    if dist.get_rank() == 0:
        print(step, loss, flush=True)
    if degrees and step == first + 2:
        dist.barrier()
        if dist.get_rank() == 1:
            os.kill(os.getpid(), signal.SIGKILL)
    dist.save_state_dict(state_at(step + 1), "checkpoint")

if not degrees:
    unbroken = llama.Llama()
    steps = [step % llama.STEPS for step in range(STEPS)]
    print("unbroken", *llama.trained(unbroken, llama.optimizer_of(unbroken), steps))
