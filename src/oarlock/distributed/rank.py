"""Runs a program as one rank of a job."""

from __future__ import annotations

import os
import runpy
import sys
from pathlib import Path
from typing import Any, TextIO

from oarlock.distributed import job
from oarlock.distributed.launching import CARDS, LOGS


class _Logged:
    """A stream that also writes to a log."""

    def __init__(self, stream: TextIO, log: TextIO) -> None:
        self._stream, self._log = stream, log

    def write(self, text: str) -> int:
        self._log.write(text)
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _join_job() -> None:
    rank = job.rank()
    if cards := os.environ.pop(CARDS, None):
        device, _, numbers = cards.partition(":")
        os.environ[f"FLAGS_selected_{device}s"] = numbers.split(",")[rank]
    sys.stdout.reconfigure(line_buffering=True, write_through=False)  # type: ignore[union-attr]
    if folder := os.environ.pop(LOGS, None):
        Path(folder).mkdir(parents=True, exist_ok=True)
        log = Path(folder, f"workerlog.{rank}").open("a", 1, "utf-8")  # noqa: SIM115
        sys.stdout, sys.stderr = _Logged(sys.stdout, log), _Logged(sys.stderr, log)


def _run_as_rank(program: list[str]) -> None:
    """As Python would, except that an exit with a failing status ends the other ranks too."""
    _join_job()
    try:
        if program[0].startswith("-m"):
            sys.argv = program[1:] if program[0] == "-m" else [program[0][2:], *program[1:]]
            sys.path.insert(0, os.getcwd())
            runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
        else:
            sys.argv = program
            sys.path.insert(0, os.path.dirname(os.path.realpath(program[0])))
            runpy.run_path(program[0], run_name="__main__")
    except SystemExit as exit:
        if exit.code in (None, 0) or not job.is_member():
            raise
        if not isinstance(exit.code, int):
            print(exit.code, file=sys.stderr)
        sys.stderr.write(f"oarlock: rank {job.rank()} of {job.size()} failed, which ends the job\n")
        job.abort(exit.code if isinstance(exit.code, int) else 1)
    except BaseException as error:
        frames = error.__traceback__
        while frames and any(frames.tb_frame.f_globals is own for own in (globals(), vars(runpy))):
            frames = frames.tb_next
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        sys.exit(1)


if __name__ == "__main__":
    _run_as_rank(sys.argv[1:])
