"""Writes docs/coverage.md: which of Paddle's public names Oarlock has, and which XPU kernels it reports."""

from __future__ import annotations

import argparse
import importlib
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

NAMES = Path(__file__).with_name("paddle_names.txt")
PAGE = Path(__file__).parents[1] / "docs" / "coverage.md"

_IN_SCOPE = """paddle paddle.Tensor paddle.amp paddle.autograd paddle.callbacks paddle.compat paddle.device
    paddle.distribution paddle.fft paddle.inference paddle.io paddle.jit paddle.linalg paddle.metric paddle.nn
    paddle.nn.Layer paddle.nn.functional paddle.nn.initializer paddle.nn.utils paddle.onnx paddle.optimizer
    paddle.optimizer.lr paddle.profiler paddle.regularizer paddle.signal paddle.sparse paddle.sparse.nn
    paddle.static paddle.static.nn paddle.utils paddle.vision paddle.vision.datasets
    paddle.vision.models paddle.vision.ops paddle.vision.transforms"""
_LEFT_OUT = {
    "Quantisation": "paddle.quantization paddle.nn.quant",
    "Audio": "paddle.audio paddle.audio.features paddle.audio.functional",
    "C++ extensions": "paddle.utils.cpp_extension",
    "Parameter servers, and parallelism beyond [what is documented](clusters.md)": (
        "paddle.distributed paddle.distributed.fleet"
    ),
    "PyTorch's forms of layers": "paddle.compat.nn paddle.compat.nn.functional",
    "Experimental names": "paddle.incubate paddle.incubate.nn paddle.incubate.nn.functional",
    "Graph learning, text and the hub": "paddle.geometric paddle.text paddle.hub",
}


def _owner(path: str, package: str) -> Any:
    """A module, or for `Tensor` and `Layer` a class."""
    parent, _, last = path.rpartition(".")
    if last[0].isupper():
        return getattr(importlib.import_module(package + parent), last)
    return importlib.import_module(package + path)


def _listed_names() -> Iterator[str]:
    for path in " ".join([_IN_SCOPE, *_LEFT_OUT.values()]).split():
        owner = _owner(path, "")
        names = sorted({name for name in getattr(owner, "__all__", dir(owner)) if not name.startswith("_")})
        yield textwrap.fill(" ".join([f"{path}:", *names]), 120, subsequent_indent="    ")


def members() -> dict[str, dict[str, Any]]:
    """For each of Paddle's modules and each of its names, what Oarlock has there, or `NotImplemented`."""
    found = {}
    for line in NAMES.read_text().replace("\n    ", " ").splitlines():
        path, names = line.split(":")
        try:
            owner = _owner(path, "oarlock.")
        except ModuleNotFoundError:
            owner = None
        found[path] = {name: getattr(owner, name, NotImplemented) for name in names.split()}
    return found


def _api_tables() -> Iterator[str]:
    found = members()
    lacking = {
        path: [name for name, x in names.items() if x is NotImplemented] for path, names in found.items()
    }

    def count(paths: list[str]) -> str:
        total = sum(len(found[path]) for path in paths)
        return f"{total - sum(len(lacking[path]) for path in paths)} of {total}"

    yield f"Oarlock has {count(_IN_SCOPE.split())} public names in these parts of Paddle 3.3.1."
    yield "A name that it lacks raises an error that says so. Some [arguments are refused](differences.md).\n"
    yield "| Module or class | Names | Lacking |\n|---|--:|---|"
    for path in _IN_SCOPE.split():
        yield f"| `{path}` | {count([path])} | {', '.join(f'`{name}`' for name in lacking[path])} |"
    yield "\n## Left out\n\n| Subject | Modules | Names |\n|---|---|--:|"
    for subject, paths in _LEFT_OUT.items():
        yield f"| {subject} | {', '.join(f'`{path}`' for path in paths.split())} | {count(paths.split())} |"


def _xpu_tables() -> Iterator[str]:
    from oarlock.devices.xpu.table import GENERATIONS, published
    from oarlock.paddle.base._xpu_rows import running

    yield "\n## The XPU simulator\n"
    yield "A published pair of operator and dtype is reported if it runs with no fallback on"
    yield "[the simulator](devices.md#the-xpu-simulator)."
    yield "An operator that is listed without dtypes is reported in none.\n"
    yield "| Generation | Reported | Not reported |\n|---|--:|---|"
    for generation in GENERATIONS:
        table = published(generation)
        ran = {row: [dtype.name for dtype in running(row, generation)] for row in table}
        rest = [
            f"`{row}`" + f" ({', '.join(x for x in listed if x not in ran[row])})" * bool(ran[row])
            for row, listed in table.items()
            if len(ran[row]) < len(listed)
        ]
        reported, total = (sum(map(len, rows.values())) for rows in (ran, table))
        yield f"| XPU{generation} | {reported} of {total} ({reported / total:.1%}) | {', '.join(rest)} |"


def page() -> str:
    head = "# Coverage\n\n`python tools/coverage_page.py` writes this page.\n\n## Paddle's API\n"
    return "\n".join([head, *_api_tables(), *_xpu_tables(), ""])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="The exit status is 0, or 2 for wrong usage."
    )
    parser.add_argument(
        "--names", action="store_true", help="renew paddle_names.txt instead; this needs the real Paddle"
    )
    if parser.parse_args().names:
        NAMES.write_text("\n".join([*_listed_names(), ""]))
    else:
        PAGE.write_text(page())
