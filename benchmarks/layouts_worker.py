"""One rank of `benchmarks.layouts`: `layouts_worker.py WIDTH BLOCKS STEPS LAYOUT...`.

Memory is that of all the process's arrays, as `tracemalloc` sees them. A peak also counts Python's own
objects, and what the device's pool keeps for later.
"""

import gc
import json
import sys
import tracemalloc

import numpy as np
import paddle
import paddle.distributed as dist
from paddle import nn
from paddle.distributed import fleet
from paddle.distributed.sharding import group_sharded_parallel

from oarlock.devices.cpu.native import memory
from oarlock.distributed import communicator

ROWS = 4  # so few that activations hardly count


def live_bytes() -> int:
    paddle.device.synchronize()
    gc.collect()
    memory._arenas.clear()
    for spares in memory._pool.free.values():
        while spares:
            memory._pool.forget(spares.pop())
    return tracemalloc.get_traced_memory()[0]


def array_bytes() -> int:
    live_bytes()
    return sum(x.size for x in tracemalloc.take_snapshot().traces if x.domain == np.lib.tracemalloc_domain)


def rise(work) -> int:
    """The most that it adds at any time."""
    start = live_bytes()
    tracemalloc.reset_peak()
    work()
    paddle.device.synchronize()
    return tracemalloc.get_traced_memory()[1] - start


def arranged(layout: str, model: nn.Layer):
    optimizer = paddle.optimizer.AdamW(parameters=model.parameters(), grad_clip=nn.ClipGradByGlobalNorm(1))
    if level := {"stage2": "os_g", "stage3": "p_g_os"}.get(layout):
        return group_sharded_parallel(model, optimizer, level)[:2]
    strategy = fleet.DistributedStrategy()
    strategy.hybrid_configs = {"sharding_degree": dist.get_world_size() if layout == "stage1" else 1}
    fleet.init(is_collective=True, strategy=strategy)
    return fleet.distributed_model(model), fleet.distributed_optimizer(optimizer)


def measured(layout: str, width: int, blocks: int, steps: int) -> dict[str, float]:
    def block():
        return nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)

    def backward():
        model(paddle.randn([ROWS, width])).square().mean().backward()

    def update():
        optimizer.step()
        optimizer.clear_grad()

    live_bytes()
    tracemalloc.clear_traces()
    model, optimizer = arranged(layout, nn.Sequential(*(x for _ in range(blocks) for x in block())))
    building, weights = tracemalloc.get_traced_memory()[1], array_bytes()
    for _ in range(steps - 1):
        backward()
        update()
    resting, sent = array_bytes(), communicator.bytes_sent()
    found = {"weights": weights, "state": resting - weights, "passes": resting + rise(backward)}
    found["building"] = building
    found["gradients"] = array_bytes() - resting
    found["update"] = resting + found["gradients"] + rise(update)
    found["sent"] = communicator.bytes_sent() - sent
    return {name: count / sum(4 * x.size for x in model.parameters()) for name, count in found.items()}


def main() -> None:
    dist.init_parallel_env()
    gc.freeze()  # which makes collections quick
    tracemalloc.start()
    own = {layout: measured(layout, *map(int, sys.argv[1:4])) for layout in sys.argv[4:]}
    dist.all_gather_object(ranks := [], own)
    if dist.get_rank() == 0:
        print(json.dumps({x: {name: max(rank[x][name] for rank in ranks) for name in own[x]} for x in own}))


if __name__ == "__main__":
    main()
