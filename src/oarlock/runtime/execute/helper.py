"""The process that compiles while a program carries on. It reads jobs until its input ends."""

from __future__ import annotations

import contextlib
import gc
import os
import sys
import time

from oarlock.devices.cpu.device import Cpu
from oarlock.devices.cpu.native import jit
from oarlock.process import cores
from oarlock.runtime.execute import shipping
from oarlock.runtime.execute.compilation import optimize


def _reply(request: bytes) -> bytes:
    started = time.perf_counter()
    job = shipping.unpacked_job(request).settled()
    assert isinstance(job.device, Cpu)
    graph, scope = job.general()
    optimized = optimize(graph, job.device)
    parts = job.device.parts_of(job.device.compile(optimized, job.sources, scope))
    return shipping.packed((job.sources, parts, str(graph), str(optimized), time.perf_counter() - started))


def _serve() -> None:
    jit.compile_faster()
    cores.set_limit(max(cores.thread_count() - 1, 1))  # the program needs a core too
    gc.disable()  # the compiler makes much, and drops little until it is done
    with open(0, "rb", 0) as requests, open(os.dup(1), "wb", 0) as replies, contextlib.suppress(EOFError):
        sys.stdout = sys.stderr
        while True:
            shipping.send(replies, _reply(shipping.receive(requests)))
            gc.collect()


if __name__ == "__main__":
    _serve()
