"""Runs one worker from start to end with an empty kernel cache, and watches its memory.

Workers do not take turns here: one that compiles in the background would use the others' turns for free.
"""

import contextlib
import json
import mmap
import subprocess
import tempfile
from pathlib import Path

from .processes import start

_SAMPLING_SECONDS = 0.1


class WorkerError(Exception):
    pass


def resident_mib(root: int) -> int:
    """What a process and all its descendants hold now. It is 0 on a system without `/proc`."""
    children: dict[int, list[int]] = {}
    pages = {}
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError):  # it has just ended
            fields = (path / "stat").read_bytes().rpartition(b")")[2].split()
            pages[int(path.name)] = int(fields[21])
            children.setdefault(int(fields[1]), []).append(int(path.name))
    family = [root]
    for process in family:
        family += children.get(process, [])
    return sum(pages.get(process, 0) for process in family) * mmap.PAGESIZE >> 20


def run(python: str, module: str, *arguments: object, **variables: str) -> dict:
    """The worker's one reply, whose `peak_mib` is raised to count its helper processes."""
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache,
        tempfile.TemporaryFile("w+", errors="replace") as log,
        start(python, module, *arguments, log=log, OARLOCK_CACHE_DIR=cache, **variables) as process,
    ):
        reply, peak = None, 0
        while reply is None:
            peak = max(peak, resident_mib(process.pid))
            with contextlib.suppress(subprocess.TimeoutExpired):
                reply, _ = process.communicate(timeout=_SAMPLING_SECONDS)
        if process.returncode:
            log.seek(0)
            called = " ".join(map(str, (module, *arguments)))
            raise WorkerError(f"{called} ended with status {process.returncode}\n{log.read()}")
    figures = json.loads(reply)
    return figures | {"peak_mib": max(peak, figures.get("peak_mib", 0))}
