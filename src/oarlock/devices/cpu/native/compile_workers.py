"""Processes that help to compile many kernels, since llvmlite lets one thread into LLVM at a time.

They only fill the disk cache, from the end of the list, while their parent works from its start. So one that
is slow, fails or cannot write costs nothing but its help.
"""

from __future__ import annotations

import contextlib
import json
import sys
import tempfile
from collections.abc import Iterator, Mapping

from oarlock.devices import disk_cache
from oarlock.devices.cpu.ir.target import Target
from oarlock.devices.cpu.native import jit
from oarlock.process import cores, interpreter

_KERNELS_EACH = 24  # fewer do not repay a process's start
_MOST = 7


def worth_starting(kernels: int, threads: int) -> int:
    count = min(kernels // _KERNELS_EACH, min(threads, cores.allowed()) - 1, _MOST)
    return count if count and interpreter.is_available() and disk_cache.safe_folder() else 0


@contextlib.contextmanager
def compiling(irs: Mapping[str, str], target: Target, count: int) -> Iterator[None]:
    """While the block runs, that many processes compile the IR of these descriptions."""
    # Named here, since another process may find another Oarlock on its path.
    jobs = [(jit.name_of(description, target), ir) for description, ir in irs.items()][::-1]
    with contextlib.ExitStack() as stack:
        for number in range(count):
            with contextlib.suppress(OSError), tempfile.TemporaryFile("w+") as share:
                json.dump([target, jobs[number::count]], share)
                share.seek(0)
                process = interpreter.start(__name__, {}, stdin=share)
                stack.enter_context(process)
                stack.callback(process.kill)
        yield


def _work() -> None:
    jit.compile_faster()
    fields, jobs = json.load(sys.stdin)
    target = Target(*fields)
    for name, ir in jobs:
        if not disk_cache.has(name):
            disk_cache.write(name, jit.object_code(ir, target))


if __name__ == "__main__":
    _work()
