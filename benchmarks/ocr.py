"""Time RapidOCR's pipeline on Oarlock, on Paddle and on ONNX Runtime, and check that they read the same."""

import argparse
import contextlib
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from PIL import Image
from rich import box
from rich.console import Console
from rich.table import Table

from .pages import pages
from .processes import SETTLE_SECONDS, add_paddle_option, cores, start

ENGINES = ("oarlock", "oarlock-bfloat16", "paddle", "onnxruntime")
TIMED_PAGES, WARM_UP_PAGES, STARTS = 24, 2, 5
_STATUSES = """The exit status is 0 on success, 1 if an engine fails or Oarlock, in either precision, and
Paddle read a page differently, and 2 for wrong usage."""


class _Reader:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process

    def read(self, page: Path) -> dict:
        return self._ask(str(page))

    def warm_up(self, pages: list[Path]) -> float:
        """The seconds that it took."""
        return self._ask(list(map(str, pages)))["seconds"]

    def _ask(self, request: object) -> dict:
        print(json.dumps(request), file=self._process.stdin, flush=True)
        if not (line := self._process.stdout.readline()):
            sys.exit(f"{self._process.args} ended with status {self._process.wait()}")
        return json.loads(line)


@contextlib.contextmanager
def _reader(python: str, engine: str, cache: Path) -> Iterator[_Reader]:
    with start(python, "ocr_worker", engine, OARLOCK_CACHE_DIR=str(cache)) as process:
        yield _Reader(process)


def _start_seconds(python: str, engine: str, cache: Path, page: Path) -> float:
    """From before the process exists to its first result."""
    started = time.perf_counter()
    with _reader(python, engine, cache) as reader:
        reader.read(page)
        return time.perf_counter() - started


def _saved_pages(folder: Path) -> Iterator[Path]:
    for number, page in enumerate(pages(WARM_UP_PAGES + TIMED_PAGES)):
        Image.fromarray(page).save(path := folder / f"{number}.png")
        yield path


def _measure(pythons: dict[str, str], total: int, folder: Path) -> dict[str, dict[str, list]]:
    series = _saved_pages(folder)
    warm_up, timed = (list(itertools.islice(series, n)) for n in (WARM_UP_PAGES, TIMED_PAGES))
    found = {engine: {"cold": [], "warm": [], "new": [], "repeated": [], "later": []} for engine in pythons}
    with contextlib.ExitStack() as stack:
        readers = {x: stack.enter_context(_reader(pythons[x], x, folder / "cache")) for x in pythons}
        for engine, reader in readers.items():
            found[engine]["warm-up"] = [reader.warm_up(warm_up)]
        for page, (engine, reader) in itertools.product(timed, readers.items()):
            time.sleep(SETTLE_SECONDS)
            found[engine]["new"].append(reader.read(page))
            found[engine]["repeated"].append(reader.read(page))
        for page in itertools.islice(series, max(total - TIMED_PAGES, 0)):
            for engine, reader in readers.items():
                found[engine]["later"].append(reader.read(page))
    for page, (engine, python) in itertools.product(timed[:STARTS], pythons.items()):
        found[engine]["warm"].append(_start_seconds(python, engine, folder / "cache", page))
        if engine.startswith("oarlock"):
            found[engine]["cold"].append(
                _start_seconds(python, engine, folder / f"{engine}-{page.stem}", page)
            )
    return found


def _texts(figures: dict[str, list]) -> list[list[str]]:
    return [reading["texts"] for reading in figures["new"]]


def _table(found: dict[str, dict[str, list]]) -> Table:
    headings = [
        "new size, ms",
        "repeated, ms",
        "warm-up, s",
        "start, s",
        "start without kernels, s",
        "peak MiB",
    ]
    first = next(iter(found))
    table = Table(
        "engine", *headings, f"pages read as by {first}", box=box.SIMPLE, caption=f"{cores()} cores"
    )
    for engine, x in found.items():
        times = (statistics.median(reading["seconds"] for reading in x[kind]) for kind in ("new", "repeated"))
        alike = sum(a == b for a, b in zip(_texts(x), _texts(found[first])))
        table.add_row(
            engine,
            *(f"{1e3 * seconds:.0f}" for seconds in times),
            *(f"{statistics.median(x[kind]):.2f}" if x[kind] else "" for kind in ("warm-up", "warm", "cold")),
            ", then ".join(str(x[kind][-1]["peak_mib"]) for kind in ("repeated", "later") if x[kind]),
            f"{alike} of {TIMED_PAGES}",
        )
    return table


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ocr", description=__doc__, epilog=_STATUSES)
    parser.add_argument(
        "--engines", nargs="+", choices=ENGINES, default=ENGINES, help="the engines to time (default: all)"
    )
    parser.add_argument(
        "--pages",
        type=int,
        default=TIMED_PAGES,
        help="watch memory over this many pages (default: %(default)s)",
    )
    add_paddle_option(parser)
    arguments = parser.parse_args()
    pythons = {x: arguments.paddle_python if x == "paddle" else sys.executable for x in arguments.engines}
    with tempfile.TemporaryDirectory() as folder:
        found = _measure(pythons, arguments.pages, Path(folder))
    Console(width=120).print(_table(found))
    readings = [_texts(figures) for engine, figures in found.items() if engine != "onnxruntime"]
    return int(any(reading != readings[0] for reading in readings))


if __name__ == "__main__":
    sys.exit(main())
