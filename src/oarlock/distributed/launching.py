"""Hands this process over to a program, alone or as the ranks of a job."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from typing import NoReturn

from oarlock.distributed import job

# The variables that give the ranks a folder for their logs, and their cards, as in "gpu:0,1".
LOGS, CARDS = "OARLOCK_RUN_LOGS", "OARLOCK_RUN_CARDS"


def become(
    program: Sequence[str], count: int | None, environment: Mapping[str, str], flags: Sequence[str] = ()
) -> NoReturn:
    """This process becomes the launcher of that many ranks or, without a count, the program itself.

    `flags` are Python's own.
    """
    if count is None and not job.launched():
        _replace_with([sys.executable, *flags, *program], environment)
    if not program or program[0] == "-":
        raise RuntimeError("the ranks of a job cannot read their program from the standard input")
    rank = [sys.executable, *flags, "-P", "-m", f"{__package__}.rank", *program]
    among_others = job.launched_with_others()
    if among_others and count is not None:
        raise RuntimeError("this process is already a rank of a job, whose launcher sets the number")
    if not among_others and count in (None, 1):
        _replace_with(rank, {**environment, **job.paddle_variables(0, 1, 0, 1, 1)})
    if not job.has_mpi():
        raise RuntimeError(job.NEEDS_MPI)
    if among_others:
        _replace_with(rank, environment)
    _replace_with([mpiexec(environment), "-n", str(count), *rank], job.without_launcher(environment))


def mpiexec(environment: Mapping[str, str]) -> str:
    places = os.pathsep.join([sysconfig.get_path("scripts"), environment.get("PATH", "")])
    if (found := shutil.which("mpiexec", path=places)) is None:
        raise RuntimeError(job.NEEDS_MPI)
    return found


def _replace_with(command: list[str], environment: Mapping[str, str]) -> NoReturn:
    if os.name == "posix":
        os.execve(command[0], command, environment)
    # Windows' `execve` neither quotes arguments nor waits. Ctrl-C reaches the child too, which decides.
    signal.signal(signal.SIGINT, lambda *_: None)
    sys.exit(subprocess.call(command, env=environment))
