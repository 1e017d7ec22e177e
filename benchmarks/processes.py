"""The processes in which engines are timed: how one is started, how it answers, and what it may use."""

import argparse
import contextlib
import importlib
import json
import os
import resource
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import IO

# Intel's OpenMP, under Paddle, spins for 200 ms after its last job; the other pools stop sooner.
SETTLE_SECONDS = 0.25


def peak_mib() -> int:
    """The most memory that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (20 if sys.platform == "darwin" else 10)


def cores() -> int:
    """How many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _executable(name: str) -> str:
    if not (path := shutil.which(name)):
        raise argparse.ArgumentTypeError(f"{name} is not an executable")
    return os.path.abspath(path)  # workers start in another folder


def add_paddle_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--paddle-python",
        type=_executable,
        default=sys.executable,
        metavar="PATH",
        help="an interpreter that has the real Paddle (default: this one)",
    )


def _environment() -> dict[str, str]:
    # These two override OpenBLAS's own choice of kernels, which would handicap whoever uses it.
    handicaps = ["OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"]
    handicaps.append("PYTHONDONTWRITEBYTECODE")  # pip writes bytecode for all but an editable install
    inherited = {k: v for k, v in os.environ.items() if k not in handicaps}
    # Paddle runs on one thread unless it is told otherwise.
    return inherited | dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(cores()))


def start(
    python: str, module: str, *arguments: object, log: IO[str] | None = None, **variables: str
) -> subprocess.Popen[str]:
    """Runs a module of this package, which reads requests and answers each with a line of JSON."""
    return subprocess.Popen(
        [python, "-m", f"{__package__}.{module}", *map(str, arguments)],
        cwd=Path(__file__).parent.parent,
        env=_environment() | variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=log,
        text=True,
    )


@contextlib.contextmanager
def replying() -> Iterator[Callable[[dict], None]]:
    """Native libraries print on standard output, so the replies get a descriptor of their own."""
    with os.fdopen(os.dup(1), "w", buffering=1) as replies:
        os.dup2(2, 1)
        yield lambda reply: print(json.dumps(reply), file=replies)


def import_on(library: str, module: str) -> ModuleType:
    """Imports a module. Its `paddle` must be Oarlock's in Oarlock's processes, and in no others."""
    if library == "oarlock":
        importlib.import_module("oarlock").install()
    imported = importlib.import_module(module, __package__)
    found = sys.modules.get("paddle")
    if found and (found is sys.modules.get("oarlock.paddle")) != (library == "oarlock"):
        raise RuntimeError(f"this process times {library}, but imported {found}")
    return imported
