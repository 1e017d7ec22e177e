"""`oarlock run`: this process becomes a plain Python that installs the import hook as it starts."""

import os
import sys
from typing import Annotated

import typer

_STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")


def run(
    # `-m` is read by hand, not as an option, so that whatever follows the module's name is the module's.
    program: Annotated[
        list[str],
        typer.Argument(
            metavar="SCRIPT|-m MODULE [ARGS]...", help="The program, as you would give it to python."
        ),
    ],
    device: Annotated[str | None, typer.Option(help="The device to start on; sets OARLOCK_DEVICE.")] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="At exit, print what was compiled and each kernel's time.")
    ] = False,
) -> None:
    """Run a program, and its child processes, with Oarlock as `paddle`."""
    _check_program(program)
    environment = dict(os.environ, OARLOCK_RUN_PREFIX=os.path.realpath(sys.prefix))
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [_STARTUP, os.environ.get("PYTHONPATH")]))
    if device is not None:
        _check_device(device)
        environment["OARLOCK_DEVICE"] = device
    if explain:
        environment["OARLOCK_RUN_EXPLAIN"] = "1"
    os.execve(sys.executable, [sys.executable, *program], environment)


def _check_program(program: list[str]) -> None:
    first = program[0]
    if program == ["-m"]:
        raise typer.BadParameter("-m needs the name of a module")
    if first.startswith("-m"):
        return
    if first.startswith("-"):
        raise typer.BadParameter(f"there is no option {first}")
    if not os.path.exists(first):
        raise typer.BadParameter(f"there is no script {first!r}")


def _check_device(device: str) -> None:
    from oarlock.devices import NAMES

    if device not in NAMES:
        raise typer.BadParameter(f"{device!r} is not one of {', '.join(NAMES)}", param_hint="--device")
