"""`oarlock ckpt`. It imports neither the runtime nor LLVM."""

from __future__ import annotations

import contextlib
import enum
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from oarlock.formats.escaping import printable

if TYPE_CHECKING:
    from oarlock.formats.checkpoints.contents import Checkpoint, Entry

_STATUSES = "The exit status is 0 on success, 1 if a file is refused{}, and 2 for wrong usage."

app = typer.Typer(
    no_args_is_help=True,
    help="Inspect, check and convert checkpoints of any format.",
    epilog=_STATUSES.format(" or a check fails"),
)

_UNITS = {"": 1} | {f"{x}{i}": (1024 if i else 1000) ** n for n, x in enumerate("kmgt", 1) for i in ("", "i")}

Source = Annotated[Path, typer.Argument(help="A checkpoint's folder or file. Its format is recognised.")]
LayoutPath = Annotated[
    Path | None,
    typer.Option(
        exists=True, dir_okay=False, help="A TOML file that says how tensors are split, and which are fused."
    ),
]
Force = Annotated[
    bool,
    typer.Option(
        "--force", help="Replace the checkpoint that is there. Its permissions and any other files stay."
    ),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what would be written, and write nothing.")]


class Sharded(enum.StrEnum):
    oarlock = "oarlock"
    paddle = "paddle"


class Whole(enum.StrEnum):
    safetensors = "safetensors"
    pdparams = "pdparams"
    huggingface = "huggingface"
    paddle = "paddle"
    oarlock = "oarlock"


def _say(text: str, error: bool = False) -> None:
    print(printable(text, kept=""), file=sys.stderr if error else sys.stdout)


def _size(count: float) -> str:
    unit = min(max(int(count), 1).bit_length() - 1, 40) // 10
    return f"{count / 1024**unit:.{1 if unit else 0}f} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[unit]}"


@contextlib.contextmanager
def _refusing() -> Iterator[None]:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its threads would only slow NumPy's start
    try:
        yield
    except (ValueError, OSError) as error:
        _say(f"error: {error}", error=True)
        raise typer.Exit(1) from None


@contextlib.contextmanager
def _progress(title: str, total: int) -> Iterator[Callable[[int], None]]:
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress, TransferSpeedColumn

    columns = (*Progress.get_default_columns(), DownloadColumn(binary_units=True), TransferSpeedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(title, total=total)
        yield lambda count: bar.advance(task, count)


def _opened(path: Path, whole: bool = True) -> Checkpoint:
    from oarlock.formats.checkpoints.opening import open_checkpoint

    checkpoint = open_checkpoint(path)
    if whole:
        checkpoint.require_whole()
    return checkpoint


def _bytes_in(checkpoint: Checkpoint) -> int:
    return sum(entry.nbytes for entry in checkpoint.entries.values())


def _list(checkpoint: Checkpoint, cutting: Callable[[Entry, int], int]) -> None:
    from oarlock.formats.checkpoints.contents import key_of
    from oarlock.formats.recipes import text_of

    width = max(map(len, checkpoint.entries), default=0)
    for key, entry in checkpoint.entries.items():
        cuts = [f"axis {n} in {ways}" for n in range(len(entry.shape)) if (ways := cutting(entry, n)) > 1]
        fused = [f"fused of {list(entry.fusion.parts)}"] if entry.fusion else []
        type = f"{entry.type.name}{list(entry.shape)}"
        _say(f"{key:{width}}  {type:24} {_size(entry.nbytes):>10}  {', '.join((cuts or ['whole']) + fused)}")
    for keys, value in checkpoint.values.items():
        _say(f"{key_of(keys):{width}}  {text_of(value):.200}")


@app.command(epilog=_STATUSES.format(""))
def inspect(path: Source) -> None:
    """List the tensors and how they are split, without reading their elements."""
    with _refusing():
        checkpoint = _opened(path, whole=False)
        counts = f"{len(checkpoint.entries)} tensors, {_size(_bytes_in(checkpoint))}"
        _say(f"{checkpoint.format} checkpoint: {counts}, {len(checkpoint.files)} files")
        _list(checkpoint, lambda entry, axis: len(entry.cuts(axis)))
        checkpoint.require_whole()


@app.command(epilog=_STATUSES.format(" or has a fault"))
def verify(path: Source) -> None:
    """Read everything, and name whatever is missing, overlapping or damaged."""
    with _refusing():
        from oarlock.formats.checkpoints.comparing import faults_of

        checkpoint = _opened(path, whole=False)
        with _progress("reading", _bytes_in(checkpoint)) as progress:
            faults = faults_of(checkpoint, progress)
    for fault in faults:
        _say(f"error: {fault}", error=True)
    if faults:
        raise typer.Exit(1)
    summed = checkpoint.format in ("Oarlock", "PyTorch distributed")
    caveat = (
        "and match their checksums" if summed else "but this format has no checksums to show a changed bit"
    )
    _say(f"{len(checkpoint.entries)} tensors are whole, {caveat}.")


@app.command(epilog=_STATUSES.format(" or the two differ"))
def diff(
    first: Source, second: Annotated[Path, typer.Argument(help="The checkpoint to compare it with.")]
) -> None:
    """Compare two checkpoints bit for bit, whatever their formats and layouts."""
    with _refusing():
        from oarlock.formats.checkpoints.comparing import differences

        sides = _opened(first), _opened(second)
        with _progress("comparing", _bytes_in(sides[0])) as progress:
            found = list(differences(*sides, progress))
    for line in found or [f"The {len(sides[0].entries)} tensors are identical."]:
        _say(line)
    raise typer.Exit(1 if found else 0)


def _convert(
    checkpoint: Checkpoint, destination: Path, format: str, force: bool, dry_run: bool, limit: int = 0
) -> None:
    from oarlock.formats.checkpoints.output import Output, is_taken
    from oarlock.formats.files import about

    if not force and is_taken(destination):
        raise FileExistsError(f"{destination} exists; pass --force to replace it")
    with about(checkpoint.title):
        output = Output.of(checkpoint, format, limit)
    if output.left_out:
        _say(
            f"warning: this format holds only tensors, so {', '.join(output.left_out)} is left out",
            error=True,
        )
    if dry_run:
        _list(checkpoint, lambda entry, axis: entry.layout.ways(axis) if entry.layout else 1)
    else:
        with _progress("writing", _bytes_in(checkpoint)) as progress:
            output.write(destination, progress)
    what = f"{len(checkpoint.entries)} tensors, {_size(sum(file.size for file in output.files))}"
    _say(f"{'Would write' if dry_run else 'Wrote'} {what}, to {destination}")


@app.command(epilog=_STATUSES.format(" or cannot be written"))
def merge(
    source: Source,
    out: Annotated[
        Path, typer.Argument(help="What to write: a .safetensors or .pdparams file, or a folder.")
    ],
    format: Annotated[
        Whole | None,
        typer.Option(
            help="The format to write. By default OUT's suffix decides, and a folder is huggingface."
        ),
    ] = None,
    layout: LayoutPath = None,
    only: Annotated[
        str | None, typer.Option(metavar="KEY", help="Take only what lies under this key, such as model.")
    ] = None,
    max_shard_size: Annotated[
        str | None,
        typer.Option(
            metavar="SIZE",
            help="The size of the files in a huggingface folder, such as 500MB or 2GiB. By default 5GB.",
        ),
    ] = None,
    force: Force = False,
    dry_run: DryRun = False,
) -> None:
    """Write whole tensors, with nested keys joined by dots."""
    suffixes = {".safetensors": "safetensors", ".pdparams": "pdparams", ".pdopt": "pdparams"}
    chosen = format or suffixes.get(out.suffix.lower(), None if out.suffix[1:].isalpha() else "huggingface")
    if chosen is None:
        raise typer.BadParameter(f"{out.suffix} is not {' or '.join(suffixes)}; pass --format")
    limit = re.fullmatch(r"(\d+\.?\d*) *([kmgt]i?|)b?", (max_shard_size or "5GB").strip().lower())
    if limit is None or (max_shard_size and chosen != "huggingface"):
        raise typer.BadParameter(
            "it is like 500MB or 2GiB, and needs a folder", param_hint="--max-shard-size"
        )
    with _refusing():
        from oarlock.formats.checkpoints import arranging, layout_file, output
        from oarlock.formats.files import about

        rules = layout_file.read_layout_file(layout).rules if layout else ()
        if not dry_run:
            output.settle(out)
        checkpoint = _opened(source)
        with about(layout or source):
            whole = arranging.arranged(checkpoint, None, rules)
        whole = whole if only is None else arranging.subtree(whole, only)
        _convert(whole, out, chosen, force, dry_run, int(float(limit[1]) * _UNITS[limit[2]]))


@app.command(epilog=_STATUSES.format(" or cannot be written"))
def reshard(
    source: Source,
    destination: Annotated[Path, typer.Argument(help="The new checkpoint's folder.")],
    mesh: Annotated[
        str | None,
        typer.Option(metavar="SHAPE", help="The new mesh, such as 4 or 2x2. By default the layout file's."),
    ] = None,
    layout: LayoutPath = None,
    format: Annotated[
        Sharded, typer.Option(help="The format to write: Oarlock's own, or Paddle's distributed one.")
    ] = Sharded.oarlock,
    force: Force = False,
    dry_run: DryRun = False,
) -> None:
    """Write the checkpoint for another mesh. Tensors keep their split axes, unless a layout sets them."""
    with _refusing():
        from oarlock.formats.checkpoints import arranging, contents, layout_file, output
        from oarlock.formats.files import about

        given = layout_file.read_layout_file(layout) if layout else layout_file.LayoutFile()
        try:
            chosen = given.mesh if mesh is None else contents.mesh_of(mesh)
        except ValueError as error:
            raise typer.BadParameter(str(error), param_hint="--mesh") from None
        if chosen is None:
            raise typer.BadParameter("give --mesh, or a --layout that has one")
        if not dry_run:
            output.settle(destination)
        checkpoint = _opened(source)
        with about(layout or source):
            checkpoint = arranging.arranged(checkpoint, chosen, given.rules)
        _convert(checkpoint, destination, format, force, dry_run)
