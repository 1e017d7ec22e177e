"""`oarlock onnx`."""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from oarlock.formats.escaping import printable


def onnx(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A model's file, the prefix of its files, or its folder.")
    ],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The file to write, such as model.onnx.")],
    opset: Annotated[
        int | None,
        typer.Option(metavar="NUMBER", help="The opset. By default 17, or 18 for a model that needs it."),
    ] = None,
    shape: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=SIZES",
            help="Sizes for an input in place of the declared ones, such as image=-1x3x640x640, where -1 is"
            " open. Repeat it for more inputs.",
        ),
    ] = None,
) -> None:
    """Convert a model to ONNX, with the same inputs and outputs. Open sizes stay open.

    The exit status is 0 on success, 1 if the model or the opset is refused, and
    2 for wrong usage.
    """
    from oarlock.paddle.onnx._converting import convert
    from oarlock.runtime.tensor.tracing import UntraceableError

    shapes = dict(map(_parsed, shape or ()))
    try:
        written = convert(model, out, opset, shapes)
    except (ValueError, TypeError, NotImplementedError, OSError, ImportError, MemoryError) as error:
        print(printable(f"error: {error}", kept=""), file=sys.stderr)
        if isinstance(error, UntraceableError):
            print("If the model needs to know a size of an input, give that with --shape.", file=sys.stderr)
        raise typer.Exit(1) from None
    print(printable(f"Wrote {out}, in opset {written}.", kept=""), file=sys.stderr)


def _parsed(text: str) -> tuple[str, list[int]]:
    name, _, lengths = text.rpartition("=")
    if not name or not all(re.fullmatch(r"-1|[0-9]{1,18}", size) for size in lengths.split("x")):
        raise typer.BadParameter(f"{text!r} is not like image=-1x3x640x640", param_hint="--shape")
    return name, [int(size) for size in lengths.split("x")]
