"""`spawn`."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable
from typing import Any

from oarlock.distributed import job
from oarlock.distributed.spawning import Ranks
from oarlock.paddle.distributed.communication.group import destroy_process_group
from oarlock.process import cores
from oarlock.runtime.tensor import state


class MultiprocessContext:
    """What `spawn` started. `processes`, `return_queues` and `error_queues` have an item for each rank."""

    def __init__(self, ranks: Ranks) -> None:
        self._ranks, self.processes = ranks, ranks.processes
        self.return_queues, self.error_queues = ranks.results, ranks.failures

    def join(self, timeout: float | None = None) -> bool:
        """Whether all ranks have ended, after a wait for that. Raises if one failed, with its traceback."""
        try:
            ended = self._ranks.have_ended(timeout)
        except BaseException:
            self._ranks.end()
            raise
        if ended and self._ranks.first_failure is not None:
            raise RuntimeError(f"spawn: {self._ranks.first_failure}")
        return ended


def _call(func: Callable[..., Any], args: tuple[Any, ...], forked: bool) -> Any:
    if forked:  # then it has its parent's groups, and its share of the cores
        destroy_process_group()
        cores.thread_count.cache_clear()
    return func(*args)


def spawn(
    func: Callable[..., Any], args: Iterable[Any] = (), nprocs: int = -1, join: bool = True,
    daemon: bool = False, **options: Any,
) -> MultiprocessContext:  # fmt: skip
    """Calls `func(*args)` on each rank of a new job on this host: by default one for each card, or core.

    The ranks import the main module, so call this under `if __name__ == "__main__":`. The options are `gpus`
    or `xpus`, a card for each rank as in "0,1", and `start_method`. MPI is used whatever the `backend`.
    """
    if unknown := options.keys() - {"start_method", "gpus", "xpus", "ips", "backend"}:
        raise ValueError(f"spawn: there is no option {min(unknown)!r}")
    if job.is_member():
        raise RuntimeError(
            "spawn: this process is already a rank of a job. Start the program without a launcher,"
            ' and call spawn under `if __name__ == "__main__":`'
        )
    if os.name != "posix":
        raise NotImplementedError("spawn: needs Linux or macOS. Start the job with `oarlock run -n N`")
    if "," in (options.get("ips") or ""):
        raise NotImplementedError("spawn: a job on several hosts is started with mpiexec")
    if (method := options.get("start_method") or "spawn") not in ("spawn", "fork", "forkserver"):
        raise ValueError(f"spawn: start_method must be spawn, fork or forkserver, not {method!r}")
    device, chosen = state.start_up_device, options.get("gpus") or options.get("xpus")
    on_cards = device.name not in ("cpu", "reference")
    present = range(type(device).count() if on_cards else cores.own_cores())
    cards = [card.strip() for card in chosen.split(",")] if chosen else list(map(str, present))
    count = len(cards) if nprocs == -1 else nprocs
    if count < 1 or (chosen and len(cards) != count) or not all(card.isdecimal() for card in cards):
        raise ValueError("spawn: there must be at least one rank, and `gpus` needs a card's number for each")
    if on_cards and method == "fork":
        raise NotImplementedError(f"spawn: a forked rank cannot open a card of {device.name}")
    if count > 1 and not job.has_mpi():
        raise RuntimeError(job.NEEDS_MPI)
    variables = [
        {f"FLAGS_selected_{device.name}s": cards[rank % len(cards)]} if on_cards else {}
        for rank in range(count)
    ]
    work = functools.partial(_call, func, tuple(args), method == "fork")
    # A fork server's children would all have the same variables, and are otherwise like spawned ones.
    context = MultiprocessContext(Ranks(work, variables, method.replace("forkserver", "spawn"), daemon))
    if join:
        context.join()
    return context
