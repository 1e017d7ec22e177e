"""The command's global options and its list of subcommands."""

import sys
from typing import Annotated

import typer

from oarlock.cli import ckpt
from oarlock.cli.check import check
from oarlock.cli.compile import compile_models
from oarlock.cli.devices import devices
from oarlock.cli.onnx import onnx
from oarlock.cli.run import RunCommand, run
from oarlock.cli.test import test

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.command(cls=RunCommand)(run)
app.command()(devices)
app.command()(test)
app.command()(check)
app.command("compile")(compile_models)
app.command()(onnx)
app.add_typer(ckpt.app, name="ckpt")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"oarlock {version('oarlock')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Oarlock runs programs written for PaddlePaddle, unmodified.

    The exit status is 0 on success, 1 if a check fails or a file is refused,
    and 2 for wrong usage. `oarlock run` passes on the program's.
    """
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]  # for names from files
