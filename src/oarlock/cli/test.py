"""`oarlock test`."""

import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from oarlock.cli.run import Device, environment_for
from oarlock.conformance.harness._verdicts import Verdict

_WORDS = {
    Verdict.FAILED: "failed",
    Verdict.FELL_BACK: "fell back to the CPU",
    Verdict.SKIPPED: "only skipped",
    Verdict.EMPTY: "no test ran",
    None: "ended before its tests did",
}


def test(
    files: Annotated[
        list[Path], typer.Argument(exists=True, help="unittest files, or folders of test_*.py files.")
    ],
    device: Device = None,
    keyword: Annotated[
        list[str] | None,
        typer.Option("-k", help="Only tests whose names contain this. May be repeated."),
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Name each test as it runs.")] = False,
) -> None:
    """Run Paddle-style test files, with `op_test` and its kin importable.

    Each file has a process of its own, so one that leaves static mode on
    affects no other.

    A case in which the CPU ran an operator for the device is not a pass.

    The exit status is 0 if all pass or skip, 1 if a test fails or falls back
    or there is none, and 2 for wrong usage.
    """
    paths = [
        path for given in files for path in (sorted(given.glob("test_*.py")) if given.is_dir() else [given])
    ]
    if not paths:
        raise typer.BadParameter("there is no test_*.py file there")
    environment = environment_for(device)
    options = [*["-v"] * verbose, *(f"-k{word}" for word in keyword or ())]
    verdicts = []
    for path in paths:
        if len(paths) > 1:
            print(f"\n{path}", file=sys.stderr, flush=True)
        command = [sys.executable, "-P", "-m", "oarlock.conformance.harness", str(path), *options]
        status = subprocess.run(command, env=environment).returncode
        verdicts.append(Verdict(status) if status in list(Verdict) else None)
    if len(paths) > 1:
        print(f"\n{verdicts.count(Verdict.PASSED)} of {len(paths)} files passed", file=sys.stderr)
    for path, verdict in zip(paths, verdicts):
        if verdict is not Verdict.PASSED:
            print(f"{_WORDS[verdict]}: {path}", file=sys.stderr)
    judged = set(verdicts) - ({Verdict.EMPTY} if keyword else set())
    raise typer.Exit(0 if judged and judged <= {Verdict.PASSED, Verdict.SKIPPED} else 1)
