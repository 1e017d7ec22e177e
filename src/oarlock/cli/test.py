"""`oarlock test`."""

import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from oarlock.cli.run import Device, environment_for


def test(
    files: Annotated[
        list[Path], typer.Argument(exists=True, help="unittest files, or folders of test_*.py files.")
    ],
    device: Device = None,
    keyword: Annotated[
        list[str] | None, typer.Option("-k", help="Run only the tests whose names contain this.")
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="Name each test as it runs.")] = False,
) -> None:
    """Run Paddle-style test files, with `op_test` and its kin importable.

    Each file has a process of its own, so one that leaves static mode on affects no other.
    """
    paths = [
        path for given in files for path in (sorted(given.glob("test_*.py")) if given.is_dir() else [given])
    ]
    if not paths:
        raise typer.BadParameter("there is no test_*.py file there")
    environment = environment_for(device)
    options = [*["-v"] * verbose, *(f"-k{word}" for word in keyword or ())]
    statuses = []
    for path in paths:
        if len(paths) > 1:
            print(f"\n{path}", file=sys.stderr, flush=True)
        command = [sys.executable, "-P", "-m", "oarlock.conformance.harness", str(path), *options]
        statuses.append(subprocess.run(command, env=environment).returncode)
    # A file in which `-k` matches nothing ends with status 5.
    failed = [str(path) for path, status in zip(paths, statuses) if status and not (status == 5 and keyword)]
    if len(paths) > 1:
        print(
            f"\n{len(paths) - len(failed)} of {len(paths)} files passed",
            *failed,
            sep="\nfailed: ",
            file=sys.stderr,
        )
    raise typer.Exit(1 if failed or 0 not in statuses else 0)
