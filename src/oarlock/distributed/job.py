"""This process's place in its job. Only one that a launcher started among others imports MPI."""

from __future__ import annotations

import atexit
import contextlib
import functools
import importlib.util
import io
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, NoReturn

from oarlock import settings
from oarlock.distributed.roster import RankEndedError, Roster

_RANKS = ("PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK")
_SIZES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")
_SLURM_SIZES = ("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS")
_LAUNCHER_PREFIXES = ("PMI_", "PMIX_", "OMPI_COMM_WORLD_")
NEEDS_MPI = 'several processes need MPI: install Oarlock with its "mpi" extra, or `pip install mpi4py mpich`'

_GRACE_SECONDS = 5  # after a failure, for the other ranks to meet their errors and clean up

polling = threading.RLock()  # held by whoever advances an operation
at_end: list[Callable[[], None]] = []  # what all ranks do together, once each has ended without failing


class _Membership(NamedTuple):
    mpi: Any
    world: Any  # a copy, so that no message of ours meets one that the program sends by mpi4py itself
    roster: Roster
    process: int


def launched() -> bool:
    return any(name in os.environ for name in _RANKS)


def launched_with_others() -> bool:
    if not launched():
        return False
    if any(os.environ.get(name, "0") != "0" for name in _RANKS):
        return True
    # PMIx gives no size. Slurm's is about some other job if another launcher runs inside its allocation.
    by_slurm = os.environ.get("PMIX_NAMESPACE", "slurm").startswith("slurm")
    for name in (*_SIZES, *(_SLURM_SIZES if by_slurm else ())):
        if name in os.environ:
            return os.environ[name] != "1"
    return has_mpi()  # which can tell. Without it, any other rank fails at once.


def has_mpi() -> bool:
    return importlib.util.find_spec("mpi4py") is not None


def rank_in(environment: Mapping[str, str]) -> int:
    """Of a process that a launcher has started with it."""
    return int(next(environment[name] for name in _RANKS if name in environment))


def without_launcher(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: x for name, x in environment.items() if not name.startswith(_LAUNCHER_PREFIXES)}


@functools.cache
def _joined() -> _Membership | None:
    if not launched_with_others():
        return None
    try:
        import mpi4py
    except ImportError:
        raise RuntimeError(NEEDS_MPI) from None
    mpi4py.rc.finalize = False  # a failed rank would wait there for the others
    from mpi4py import MPI

    _require_fit(MPI)
    _tell_paddle(MPI)
    for name in (*_RANKS, *_SIZES):
        os.environ.pop(name, None)  # a child of this process is no rank
    sys.excepthook = functools.partial(_report_and_abort, sys.excepthook)
    atexit.register(_leave)
    os._exit = functools.partial(_leave_and_exit, os._exit)
    return _Membership(MPI, MPI.COMM_WORLD.Dup(), Roster(MPI.COMM_WORLD.Dup()), os.getpid())


def join_if_launched() -> None:
    """Also in a forked child, which has inherited its parent's finding that there is no job."""
    if _joined() is None:
        _joined.cache_clear()
        _joined()


def _require_fit(mpi: Any) -> None:
    """Under another library's launcher, each process would take itself for the whole job."""
    for names, seen in (_SIZES, mpi.COMM_WORLD.size), (_RANKS, mpi.COMM_WORLD.rank):
        name = next(filter(os.environ.__contains__, names), None)
        if name and os.environ[name] != str(seen):
            raise RuntimeError(
                f"the launcher set {name} to {os.environ[name]}, but MPI gives {seen}:"
                " use the mpiexec that belongs to mpi4py's library"
            )
    if mpi.Query_thread() < mpi.THREAD_MULTIPLE:
        raise RuntimeError("MPI started without MPI_THREAD_MULTIPLE, which a save in the background needs")


def _tell_paddle(mpi: Any) -> None:
    world = mpi.COMM_WORLD
    host = world.Split_type(mpi.COMM_TYPE_SHARED)
    hosts = world.allreduce(int(host.rank == 0))
    os.environ.update(paddle_variables(world.rank, world.size, host.rank, host.size, hosts))


def paddle_variables(rank: int, size: int, local_rank: int, local_size: int, hosts: int) -> dict[str, str]:
    facts = {"TRAINER_ID": rank, "GLOBAL_RANK": rank, "TRAINERS_NUM": size, "GLOBAL_SIZE": size}
    facts |= {"LOCAL_RANK": local_rank, "RANK_IN_NODE": local_rank, "LOCAL_SIZE": local_size, "NNODES": hosts}
    return {f"PADDLE_{name}": str(value) for name, value in facts.items()}


def is_member() -> bool:
    """Whether this process is one of an MPI job's, and not just a child of one."""
    return (joined := _joined()) is not None and joined.process == os.getpid()


def _membership() -> _Membership:
    if (joined := _joined()) is None or not is_member():
        raise RuntimeError(
            f"this process is rank {rank()} of {size()}, but has no way to reach the others."
            " Start the job with `oarlock run -n N`, and communicate only from the processes that it starts"
        )
    return joined


def mpi() -> Any:
    return _membership().mpi


def world() -> Any:
    return _membership().world


def roster() -> Roster:
    return _membership().roster


def rank() -> int:
    _joined()
    return settings.count("PADDLE_TRAINER_ID", 0, least=0)


def size() -> int:
    _joined()
    return settings.count("PADDLE_TRAINERS_NUM", 1)


def ranks() -> tuple[int, ...]:
    return tuple(range(size())) if size() > 1 else (rank(),)


def _see_others_out(status: int, seconds: float) -> None:
    """Meanwhile, what this rank has begun goes on."""
    roster().announce_end(status)
    deadline = time.monotonic() + seconds
    while not roster().all_have_ended() and time.monotonic() < deadline:
        time.sleep(0.0005)


def abort(status: int) -> NoReturn:
    """Ends every rank. The job's status is that of the first to fail."""
    for stream in sys.stdout, sys.stderr:
        stream.flush()
    status = roster().first_failure() or status
    try:
        if not mpi().Is_finalized():
            _see_others_out(status, _GRACE_SECONDS)
    finally:
        time.sleep(0.2)  # for the launcher to pass the output on
        if not mpi().Is_finalized():
            mpi().COMM_WORLD.Abort(status)
        os._exit(status)


def _report_and_abort(report: Any, *error: Any) -> None:
    if not is_member():
        return report(*error)  # type: ignore[no-any-return]
    if isinstance(error[1], RankEndedError) and roster().first_failure():
        sys.stderr.write(f"oarlock: {error[1]}\n")  # a traceback from each rank would bury the cause
    else:
        with contextlib.redirect_stderr(io.StringIO()) as text:  # one write does not mingle with others'
            report(*error)
        sys.stderr.write(f"{text.getvalue()}oarlock: rank {rank()} of {size()} failed, which ends the job\n")
    abort(1)


def _leave_and_exit(exit: Callable[[int], NoReturn], status: int) -> NoReturn:
    """After `os._exit(0)`, the launcher would kill the other ranks without a word, and report success."""
    try:
        if status == 0:
            _leave()
    finally:
        exit(status)


def _leave() -> None:
    if not is_member():
        return
    if not mpi().Is_finalized():
        from oarlock.runtime.lazy import late_errors  # `oarlock ckpt` imports this module, and no runtime

        late_errors.report_the_rest()  # it runs the communication that is still only recorded
        for stream in sys.stdout, sys.stderr:
            with contextlib.suppress(OSError, ValueError):  # the program may have closed it
                stream.flush()
        _see_others_out(0, math.inf)
    while at_end:
        at_end.pop()()
    with polling:
        if not mpi().Is_finalized():
            mpi().Finalize()
