"""Starts jobs of its own. With `orphaned`, it is killed while its ranks run."""

import multiprocessing
import os
import signal
import sys
import time

import paddle
import paddle.distributed as dist
import pytest


def summed(start, said, go):
    dist.init_parallel_env()
    said.put((dist.get_rank(), dist.get_world_size()))
    go.wait()
    dist.all_reduce(total := paddle.to_tensor(start + dist.get_rank()))
    return dist.get_rank(), total, bytes(1 << 20)  # more than a pipe holds


def failing(how):
    dist.barrier()
    if dist.get_rank() == 1:
        how()
    dist.barrier()


def alone():
    return dist.get_rank(), dist.get_world_size()


def waiting():
    print(os.getpid(), flush=True)
    dist.barrier()
    if dist.get_rank() == 0:
        os.kill(os.getppid(), signal.SIGKILL)
    time.sleep(1000)


if __name__ == "__main__":
    if sys.argv[1:] == ["orphaned"]:
        dist.spawn(waiting, nprocs=2, start_method="fork")
    variables, tools = dict(os.environ), multiprocessing.get_context("spawn")
    said, go = tools.Queue(), tools.Event()
    job = dist.spawn(summed, [10, said, go], nprocs=2, join=False, backend="gloo")
    assert sorted([said.get(), said.get()]) == [(0, 2), (1, 2)]
    assert not job.join(0.01) and all(process.is_alive() for process in job.processes)
    go.set()
    assert job.join() and [process.exitcode for process in job.processes] == [0, 0]
    results = [results.get() for results in job.return_queues]
    assert [(rank, total.item(), len(x)) for rank, total, x in results] == [
        (0, 21, 1 << 20),
        (1, 21, 1 << 20),
    ]

    assert dist.spawn(alone, nprocs=1, start_method="fork").return_queues[0].get() == (0, 1)
    for how, said in (
        (lambda: {}["lost"], "rank 1 of 2 failed.*in failing.*KeyError: 'lost'"),
        (lambda: sys.exit(3), "rank 1 of 2 ended with exit code 3"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "rank 1 of 2 was killed by signal 9"),
    ):
        with pytest.raises(RuntimeError, match=f"(?s){said}"):
            dist.spawn(failing, [how], nprocs=2, start_method="fork")
        assert not multiprocessing.active_children()
    assert dict(os.environ) == variables and dist.get_world_size() == 1
    print("finished")
