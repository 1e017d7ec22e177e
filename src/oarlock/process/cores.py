"""How many threads may compute: in this process, and for the thread that asks."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import threading
from collections.abc import Iterator
from pathlib import Path

from oarlock import settings

_QUOTA_FILES = {"cgroup2": ["cpu.max"], "cgroup": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}


def _control_groups(process: Path) -> Iterator[tuple[Path, str]]:
    """The folders of the process's groups, and of all the visible ones above them, each with its kind."""
    own = {}
    for line in os.fsdecode((process / "cgroup").read_bytes()).splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            own["cgroup" if controllers else "cgroup2"] = Path(group)
    for line in os.fsdecode((process / "mountinfo").read_bytes()).splitlines():
        mount, _, system = line.partition(" - ")
        if (kind := system.partition(" ")[0]) in own:
            root, point = (path.replace("\\040", " ") for path in mount.split(" ")[3:5])
            inner = own[kind].relative_to(root) if own[kind].is_relative_to(root) else Path()
            for outer in inner, *inner.parents:
                yield point / outer, kind


def quota(process: Path = Path("/proc/self")) -> float:
    """The cores' worth of time that control groups allow: the least along the path."""
    least = math.inf
    with contextlib.suppress(OSError):  # only Linux has them
        for folder, kind in _control_groups(process):
            with contextlib.suppress(OSError, ValueError):  # another controller's, or a quota of "max"
                time, period = map(
                    int, " ".join((folder / x).read_text() for x in _QUOTA_FILES[kind]).split()
                )
                if time > 0:
                    least = min(least, time / period)
    return least


def own_cores() -> int:
    """Ranks on one host share out its cores, unless a launcher has bound each to some, and their quota."""
    ranks = settings.count("PADDLE_LOCAL_SIZE", 1)
    if hasattr(os, "sched_getaffinity"):
        cores, bound = len(own := os.sched_getaffinity(0)), own < _launcher_cores()
    else:
        cores, bound = os.cpu_count() or 1, False
    return max(min(cores if bound else cores // ranks, math.ceil(min(quota(), cores * ranks)) // ranks), 1)


def _launcher_cores() -> set[int]:
    with contextlib.suppress(OSError):
        return os.sched_getaffinity(os.getppid())
    return set()


@functools.cache
def thread_count() -> int:
    """The most that one computation uses."""
    cores = own_cores()
    # OpenMP's is a list, with a count for each level of nesting. It is not ours to refuse a bad one.
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if outermost.isdecimal() and int(outermost):
        cores = min(cores, int(outermost))
    return settings.count("OARLOCK_NUM_THREADS", cores)


class _Caller(threading.local):
    limit: int | None = None


caller = _Caller()


def allowed() -> int:
    """The threads that the calling one may use, itself included."""
    return min(limit, thread_count()) if (limit := caller.limit) else thread_count()


def set_limit(limit: int | None) -> int | None:
    """For the calling thread alone. Gives the former one."""
    former, caller.limit = caller.limit, limit
    return former
