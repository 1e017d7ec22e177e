"""Runs a program as one rank of a job."""

from __future__ import annotations

import os
import runpy
import sys
from pathlib import Path
from types import ModuleType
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


def _run(program: list[str]) -> None:
    first = program[0]
    folder = {"-c": "", "-m": os.getcwd()}.get(first, os.path.dirname(os.path.realpath(first)))
    if sys.orig_argv[: -len(program)].count("-P") == 1:  # that one is the launcher's
        sys.path.insert(0, folder)
    if first == "-m":
        sys.argv = program[1:]
        runpy.run_module(program[1], run_name="__main__", alter_sys=True)
    elif first == "-c":
        sys.argv = [first, *program[2:]]
        main = sys.modules["__main__"] = ModuleType("__main__")
        exec(compile(program[1], "<string>", "exec", dont_inherit=True), vars(main))
    else:
        sys.argv = program
        runpy.run_path(first, run_name="__main__")


def _run_as_rank(program: list[str]) -> None:
    """As Python would, except that an exit with a failing status ends the other ranks too."""
    _join_job()
    try:
        _run(program)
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
