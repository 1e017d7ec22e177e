"""`oarlock onnx`."""

from __future__ import annotations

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
) -> None:
    """Convert a model to ONNX, with the same inputs and outputs. Open sizes stay open.

    The exit status is 0 on success, 1 if the model or the opset is refused, and
    2 for wrong usage.
    """
    from oarlock.paddle.onnx._converting import convert

    try:
        written = convert(model, out, opset)
    except (ValueError, TypeError, NotImplementedError, OSError, ImportError, MemoryError) as error:
        print(printable(f"error: {error}", kept=""), file=sys.stderr)
        raise typer.Exit(1) from None
    print(printable(f"Wrote {out}, in opset {written}.", kept=""), file=sys.stderr)
