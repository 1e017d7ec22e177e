"""`oarlock compile`."""

from __future__ import annotations

import itertools
import multiprocessing
import re
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from oarlock.cli.rehearsal import Case, Shapes, rehearse
from oarlock.formats.escaping import printable

if TYPE_CHECKING:
    from oarlock.formats.model import Declared

# What an open size is taken to be when it is not 1.
_BATCH, _LENGTH, _IMAGE_SIDE = 4, 64, 224
_PROBE_BYTES = 1 << 16


def compile_models(
    models: Annotated[
        list[Path],
        typer.Argument(metavar="MODEL", help="A model's file, the prefix of its files, or its folder."),
    ],
    cache_dir: Annotated[
        Path,
        typer.Option(
            envvar="OARLOCK_CACHE_DIR",
            metavar="FOLDER",
            help="The cache to fill. All users may read its kernels, which hold no weights.",
        ),
    ],
    shape: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SIZES",
            help="The sizes of a request, such as 1x3x48x320, with commas between its inputs. Repeat it for"
            " more. By default the declared sizes, with open ones both 1 and larger.",
        ),
    ] = None,
    threads: Annotated[
        list[int] | None,
        typer.Option(
            min=1,
            metavar="COUNT",
            help="The threads of the process that will serve. Repeat it for more. By default this one's.",
        ),
    ] = None,
) -> None:
    """Compile models ahead of time, so that their predictors start on compiled code.

    The code serves this model of processor, with these versions of Oarlock and llvmlite.

    The exit status is 0 on success, 1 if a model or the folder is refused or a
    model cannot run on the sizes, and 2 for wrong usage.
    """
    from oarlock.devices.cpu.ir import target
    from oarlock.process import cores

    named = [_parsed(text) for text in shape or ()]
    try:
        counts = threads or [cores.thread_count()]
        cases = [case for model in models for case in _cases(model, named, counts)]
        processor, kernels = target.select(), _writable_kernels(cache_dir)
        failed = _rehearse_all(cases, cache_dir)
        _writable_kernels(cache_dir)  # the cache takes a full disk for a miss, and says nothing
        size = _share(kernels)
    except (ValueError, OSError, RuntimeError) as error:
        print(printable(f"error: {error}", kept=""), file=sys.stderr)
        raise typer.Exit(1) from None
    print(f"{cache_dir} holds {size / 2**20:.1f} MiB, for the processor {processor.cpu} ({processor.name}).")
    # Sizes that were only guessed need not all suit a model.
    unserved = {case.files for case in cases} - {case.files for case in cases if case not in failed}
    if unserved or (named and failed):
        print("error: not all was compiled. Name sizes that the model runs on with --shape", file=sys.stderr)
        raise typer.Exit(1)


def _parsed(text: str) -> Shapes:
    """An input without axes is written as nothing."""
    parts = text.split(",")
    if not all(re.fullmatch(r"([0-9]{1,18}(x[0-9]{1,18})*)?", part) for part in parts):
        raise typer.BadParameter(f"{text!r} is not like 1x3x48x320 or 1x16,1x16", param_hint="--shape")
    return tuple(tuple(map(int, part.split("x"))) if part else () for part in parts)


def _cases(model: Path, named: Sequence[Shapes], counts: Sequence[int]) -> list[Case]:
    from oarlock.formats import model_files

    files = model_files.paths_named(model)
    inputs = model_files.read_graph(files[0]).inputs
    for shapes in named:
        if [*map(len, shapes)] != [len(x.shape) for x in inputs]:
            takes = ", ".join(f"{x.name!r} of {x.type_text}" for x in inputs)
            problem = f"{_text(shapes)} does not fit {files[0]!r}, which takes {takes}"
            raise typer.BadParameter(problem, param_hint="--shape")
    requests = itertools.product(named or _usual_shapes(inputs), counts)
    return [Case(files, *request) for request in dict.fromkeys(requests)]


def _usual_shapes(inputs: Sequence[Declared]) -> list[Shapes]:
    """A size of 1 compiles apart from larger ones. No image is one pixel wide."""

    def filled(shape: Sequence[int], batch: int, length: int) -> tuple[int, ...]:
        other = _IMAGE_SIDE if len(shape) >= 4 else length
        return tuple(size if size >= 0 else other if axis else batch for axis, size in enumerate(shape))

    choices = itertools.product((1, _BATCH), (1, _LENGTH))
    return [tuple(filled(x.shape, *choice) for x in inputs) for choice in choices]


def _text(shapes: Shapes) -> str:
    return ",".join("x".join(map(str, shape)) for shape in shapes)


def _writable_kernels(cache_dir: Path) -> Path:
    from oarlock.devices import privacy

    try:
        for folder in (*reversed(cache_dir.parents), cache_dir):
            if not folder.is_dir():
                folder.mkdir(0o755)
        kernels = privacy.private_folder(cache_dir / "kernels")
        with tempfile.TemporaryFile(dir=kernels) as probe:
            probe.write(bytes(_PROBE_BYTES))
    except privacy.ExposedError as error:
        raise ValueError(f"no process would use a cache in {cache_dir}, since {error}") from None
    except OSError as error:
        raise ValueError(f"cannot write to {cache_dir}: {error.strerror}") from None
    return kernels


def _share(kernels: Path) -> int:
    """Lets other users read the kernels, since root often builds what another runs. Gives their bytes."""
    kernels.chmod(0o755)
    files = list(kernels.iterdir())
    for path in files:
        path.chmod(0o644)
    return sum(path.stat().st_size for path in files)


def _rehearse_all(cases: Sequence[Case], cache_dir: Path) -> list[Case]:
    """Gives those that failed. Each has a new process, as what a process compiles depends on its past."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    failed, spawning = [], multiprocessing.get_context("spawn")
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    shown = sys.stderr.isatty()
    with Progress(
        *columns, console=Console(stderr=True), transient=True, disable=not shown,
        redirect_stdout=sys.stdout.isatty(),
    ) as bar:  # fmt: skip
        for case in bar.track(cases, description="Compiling"):
            with ProcessPoolExecutor(1, spawning) as process:
                try:
                    whole = process.submit(rehearse, case, cache_dir).result()
                    outcome = "compiled" if whole else "compiled in part, since its data decides what runs"
                except (ValueError, LookupError, ArithmeticError, MemoryError, BrokenExecutor) as error:
                    failed.append(case)
                    outcome = f"not compiled: {error}"
            line = f"{case.files[0]}, sizes {_text(case.shapes)}, threads {case.threads}: {outcome}"
            print(printable(line, kept=""), flush=True)
    return failed
