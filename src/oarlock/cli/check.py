"""`oarlock check`."""

import contextlib
import json
import os
import sys
import zipfile
import zlib
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from oarlock.cli.probing import examine
from oarlock.formats.escaping import printable


class _Files(NamedTuple):
    html: Path | None
    json: Path | None
    junit: Path | None


def _output(help: str, *names: str) -> Any:
    return typer.Option(*names, dir_okay=False, writable=True, help=help)


def _patterns(given: list[str] | None) -> list[str]:
    return [word for text in given or () for word in text.replace(",", " ").split()]


def _write(path: Path, text: str) -> None:
    from oarlock.formats.files import replacing

    with replacing(path) as file:
        file.write(text.encode())


def check(
    more_ops: Annotated[
        list[str] | None, typer.Argument(metavar="OPERATOR", help="More operators, as for --ops.")
    ] = None,
    device: Annotated[str | None, typer.Option(help="The device; by default the start-up one.")] = None,
    ops: Annotated[
        list[str] | None, typer.Option(help="Only these operators, as in add,conv*,protocol.")
    ] = None,
    dtypes: Annotated[list[str] | None, typer.Option(help="Only these dtypes, as in float32,int*.")] = None,
    gaps: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="Known gaps: an operator and dtypes a line."),
    ] = None,
    html: Annotated[Path | None, _output("Write the findings as a page with a heat map.")] = None,
    json_file: Annotated[Path | None, _output("Write the findings as JSON.", "--json")] = None,
    junit: Annotated[Path | None, _output("Write the findings as JUnit XML.")] = None,
    jobs: Annotated[
        int | None,
        typer.Option(min=1, help="Processes; by default one a core up to 8, or 1 on hardware."),
    ] = None,
    timeout: Annotated[float, typer.Option(min=0.1, help="Seconds after which a trial counts as hung.")] = 60,
    model: Annotated[
        Path | None, typer.Option(help="Check this model's operators: its file, prefix or folder.")
    ] = None,
    shape: Annotated[
        list[str] | None,
        typer.Option(help="With --model, once for each input, as in x=1,3,48,320."),
    ] = None,
    inputs: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="With --model, inputs by name in a .npz file."),
    ] = None,
) -> None:
    """Show, operator by operator and dtype by dtype, whether a device is right.

    With --model, check that model's own operators instead.

    The exit status is 0 if nothing is wrong or crashes, 1 if something does
    or a file is refused, and 2 for wrong usage or an absent device.
    """
    for_models = {"--shape": shape, "--inputs": inputs}
    for_devices = {
        "--ops": ops or more_ops,
        "--dtypes": dtypes,
        "--gaps": gaps,
        "--html": html,
        "--junit": junit,
        "--jobs": jobs,
    }
    if stray := [name for name, given in (for_devices if model else for_models).items() if given]:
        raise typer.BadParameter(f"{stray[0]} {'does not go with' if model else 'needs'} --model")
    from oarlock.devices import AbsentError

    # Only the workers may open the device, so this process starts on the CPU.
    device = device or os.environ.get("OARLOCK_DEVICE") or ("gpu" if examine("gpu").cards else "cpu")
    os.environ["OARLOCK_DEVICE"] = "cpu"
    try:
        if model:
            passed = _check_model(device, model, _shapes(shape), inputs, json_file, timeout)
        else:
            operators, files = _patterns(ops) + _patterns(more_ops), _Files(html, json_file, junit)
            passed = _check_device(device, operators, _patterns(dtypes), gaps, files, jobs, timeout)
    except AbsentError as error:
        raise typer.BadParameter(str(error), param_hint="--device") from None
    except (ValueError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        passed = False
    raise typer.Exit(0 if passed else 1)


def _check_device(
    device: str,
    ops: list[str],
    dtypes: list[str],
    gaps: Path | None,
    files: _Files,
    jobs: int | None,
    timeout: float,
) -> bool:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from oarlock.conformance import checking, reports
    from oarlock.conformance.gaps import read_gaps

    try:
        chosen = checking.pairs(ops, dtypes)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None
    known = read_gaps(gaps, checking.ROWS) if gaps else []
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("starting", total=len(chosen))
        report = checking.check_device(
            device,
            chosen,
            known,
            jobs=lambda found: jobs or (min(os.cpu_count() or 1, 8) if found.shareable else 1),
            timeout=timeout,
            progress=lambda cells: bar.update(
                task, advance=1, description=f"{cells[0].operator if cells else '':24}"
            ),
        )
    print(reports.summary(report))
    for path, render in zip(files, (reports.as_html, reports.as_json, reports.as_junit)):
        if path is not None:
            _write(path, render(report))
    return not report.failures


def _shapes(given: list[str] | None) -> dict[str, list[int]]:
    pairs = [text.rpartition("=")[::2] for text in given or ()]
    if not all(name and size.strip().isdecimal() for name, sizes in pairs for size in sizes.split(",")):
        raise typer.BadParameter("a shape is a name and sizes, as in x=1,3,48,320", param_hint="--shape")
    return {name: [int(size) for size in sizes.split(",")] for name, sizes in pairs}


def _arrays(path: Path) -> dict[str, Any]:
    import numpy as np

    try:
        with path.open("rb") as file:
            return dict(np.lib.npyio.NpzFile(file))
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{path} is not a .npz file of plain arrays: {error}") from None


def _check_model(
    device: str,
    path: Path,
    shapes: dict[str, list[int]],
    inputs: Path | None,
    file: Path | None,
    timeout: float,
) -> bool:
    from oarlock.conformance import models
    from oarlock.conformance.isolation import LostError, Worker

    arrays = _arrays(inputs) if inputs else {}
    with contextlib.closing(Worker(device, timeout)) as worker:
        try:
            report = worker.call(models.check_model, str(path), shapes, arrays)
        except LostError as error:
            failure = {"operator": error.doing or "loading", "status": "crashed", "problem": str(error)}
            report = models.ModelReport(first_failure=failure)
    print(printable(report.summary()))
    if file is not None:
        _write(file, json.dumps(vars(report), indent=1))
    return not report.first_failure and not report.unsupported
