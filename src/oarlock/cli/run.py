"""`oarlock run`: this process becomes a plain Python that installs the import hook as it starts."""

import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from oarlock.cli import python_options
from oarlock.cli.probing import examine
from oarlock.distributed import launching

_STARTUP = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")


Device = Annotated[
    str | None,
    typer.Option(
        metavar="NAME[:CARD]",
        help="The device to start on, from `oarlock devices`."
        " By default OARLOCK_DEVICE, or else a GPU if there is one, or else cpu.",
    ),
]


def environment_for(device: str | None) -> dict[str, str]:
    """That of a Python which has Oarlock as `paddle`."""
    environment = dict(os.environ, OARLOCK_RUN_PREFIX=os.path.realpath(sys.prefix))
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [_STARTUP, os.environ.get("PYTHONPATH")]))
    if device is not None:
        require_device(device)
        environment["OARLOCK_DEVICE"] = device
    return environment


class RunCommand(TyperCommand):
    """Shows the parser only the command's own options: it would find a -n in `-Wignore`, for one."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        options = {
            name: not getattr(option, "is_flag", False)
            for option in self.get_params(ctx)
            for name in option.opts
        }
        try:
            own, flags, program = python_options.split(args, options)
        except ValueError as error:
            raise typer.BadParameter(str(error), ctx) from None
        return super().parse_args(ctx, [*own, "--", *flags, *program])


def run(
    words: Annotated[
        list[str],
        typer.Argument(
            metavar="[FLAGS] SCRIPT|-m MODULE|-c CODE [ARGS]",
            help="What you would give to python, with flags such as -u. SCRIPT may be an installed command.",
        ),
    ],
    device: Device = None,
    ranks: Annotated[
        int | None,
        typer.Option(
            "--ranks", "-n", min=1, help="Run a job of that many processes on this host. It needs MPI."
        ),
    ] = None,
    explain: Annotated[
        bool,
        typer.Option(
            "--explain", help="At exit, print what was compiled, each kernel's time, and what fell back."
        ),
    ] = False,
) -> None:
    """Run a program, and its child processes, with Oarlock as `paddle`.

    Options go before the program. Whatever follows it is the program's own.
    Started by mpiexec, each process becomes one rank of that job.

    The exit status is the program's, or that of a rank that failed, and 2 for
    wrong usage or a device that cannot be used.
    """
    _, flags, program = python_options.split(words, {})
    try:
        flags = _isolate(flags)
        if program and program[0] not in ("-", "-c", "-m"):
            program[0] = python_options.find_script(program[0])
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
    environment = environment_for(device)
    if explain:
        environment["OARLOCK_RUN_EXPLAIN"] = "1"
    try:
        launching.become(program, ranks, environment, flags)
    except RuntimeError as error:
        raise typer.BadParameter(str(error), param_hint="-n") from None


def _isolate(flags: list[str]) -> list[str]:
    """Carries out -E and -I, which Python would apply to the PYTHONPATH that brings the import hook too."""
    if "-S" in flags:
        raise ValueError("-S hides the installed packages, and Oarlock with them")
    if "-E" in flags or "-I" in flags:
        for name in [name for name in os.environ if name.startswith("PYTHON")]:
            del os.environ[name]
    return [flag for flag in flags if flag not in ("-E", "-I")] + ["-P", "-s"] * ("-I" in flags)


def require_device(device: str) -> None:
    """A child process tries it, since a card may be held by whichever process has opened it."""
    from oarlock.devices import registry

    try:
        name, index = registry.parse(device)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--device") from None
    if name not in ("cpu", "reference") and (problem := examine(name, index).problem):
        raise typer.BadParameter(problem, param_hint="--device")
