"""Processes that help to compile many kernels, since llvmlite lets one thread into LLVM at a time.

They only fill the disk cache, from the end of the list, while their parent works from its start. So one that
is slow, fails or cannot write costs nothing but its help.
"""

from __future__ import annotations

import contextlib
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from oarlock.devices.cpu.native import disk_cache, jit
from oarlock.devices.cpu.target import Target

_KERNELS_EACH = 24  # fewer do not repay a process's start
_MOST = 7


def worth_starting(kernels: int, cores: int) -> int:
    embedded = not Path(sys.executable or "").name.startswith("python")
    return 0 if embedded else min(kernels // _KERNELS_EACH, cores - 1, _MOST)


@contextlib.contextmanager
def compiling(irs: Mapping[str, str], target: Target, count: int) -> Iterator[None]:
    """While the block runs, that many processes compile the IR of these descriptions."""
    jobs = list(irs.items())[::-1]
    with contextlib.ExitStack() as stack:
        for number in range(count):
            with contextlib.suppress(OSError), tempfile.TemporaryFile("w+") as share:
                json.dump([target, jobs[number::count]], share)
                share.seek(0)
                command, silent = [sys.executable, "-P", "-m", __name__], subprocess.DEVNULL
                process = subprocess.Popen(command, stdin=share, stdout=silent, stderr=silent)
                stack.enter_context(process)
                stack.callback(process.kill)
        yield


def _assist() -> None:
    fields, jobs = json.load(sys.stdin)
    target = Target(*fields)
    for description, ir in jobs:
        if not disk_cache.has(name := disk_cache.name_of(description, target)):
            disk_cache.write(name, jit.object_code(ir, target))


if __name__ == "__main__":
    _assist()
