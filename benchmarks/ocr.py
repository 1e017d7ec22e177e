"""Time RapidOCR's pipeline on Oarlock, on Paddle and on ONNX Runtime, and check that they read the same."""

import argparse
import importlib
import itertools
import json
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from .driver import environment
from .pages import pages
from .workloads import cores

ENGINES = ("oarlock", "paddle", "onnxruntime")
TIMED_PAGES, WARM_UP_PAGES = 24, 2


def _peak_mib() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (20 if sys.platform == "darwin" else 10)


def _measure(engine: str, total: int) -> dict:
    if engine == "oarlock":
        import oarlock

        oarlock.install()
    if engine == "onnxruntime":
        reader = importlib.import_module("rapidocr_onnxruntime").RapidOCR()
    else:
        reader = importlib.import_module("rapidocr_paddle").RapidOCR(cpu_math_library_num_threads=cores())
        if (sys.modules["paddle"] is sys.modules.get("oarlock.paddle")) != (engine == "oarlock"):
            raise RuntimeError(f"this process times {engine}, but imported {sys.modules['paddle']}")

    def read(page) -> tuple[float, list[str]]:
        start = time.perf_counter()
        lines, _ = reader(page)
        return time.perf_counter() - start, [text for _, text, _ in lines or ()]

    series = pages(WARM_UP_PAGES + TIMED_PAGES)
    warm_up = [read(page)[0] for page in itertools.islice(series, WARM_UP_PAGES)]
    # Each page is read twice running, so that both readings meet the same noise.
    twice = [(read(page), read(page)) for page in itertools.islice(series, TIMED_PAGES)]
    peaks = [_peak_mib()]
    for page in itertools.islice(series, max(total - TIMED_PAGES, 0)):
        read(page)
        peaks.append(_peak_mib())
    return {
        "first_page_s": warm_up[0],
        "new_size_ms": 1e3 * statistics.mean(first[0] for first, _ in twice),
        "repeated_ms": 1e3 * statistics.mean(second[0] for _, second in twice),
        "peaks_mib": peaks,
        "texts": [first[1] for first, _ in twice],
    }


def _in_own_process(python: str, engine: str, total: int) -> dict:
    command = [python, "-m", "benchmarks.ocr", "--measure", engine, "--pages", str(total)]
    done = subprocess.run(
        command, cwd=Path(__file__).parent.parent, env=environment(), capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"{engine} ended with status {done.returncode}\n{done.stderr}")
    return json.loads(done.stdout.splitlines()[-1])


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ocr", description=__doc__)
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=ENGINES, help="default: all")
    parser.add_argument("--pages", type=int, default=TIMED_PAGES, help="watch memory over this many pages")
    parser.add_argument("--paddle-python", default=sys.executable, help="an interpreter with the real Paddle")
    parser.add_argument("--measure", choices=ENGINES, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        print(json.dumps(_measure(arguments.measure, arguments.pages)))
        return 0

    found = {
        engine: _in_own_process(
            arguments.paddle_python if engine == "paddle" else sys.executable, engine, arguments.pages
        )
        for engine in arguments.engines
    }
    headings = ["first page, s", "new size, ms", "repeated, ms", "ratio", "peak MiB: 24, half, all pages"]
    table = Table("engine", *headings, "pages read as by paddle", box=box.SIMPLE, caption=f"{cores()} cores")
    wanted = found.get("paddle", {}).get("texts")
    for engine, x in found.items():
        new, repeated, peaks = x["new_size_ms"], x["repeated_ms"], x["peaks_mib"]
        memory = f"{peaks[0]}, {peaks[len(peaks) // 2]}, {peaks[-1]}"
        alike = (
            "" if wanted is None else f"{sum(a == b for a, b in zip(x['texts'], wanted))} of {len(wanted)}"
        )
        table.add_row(
            engine,
            f"{x['first_page_s']:.1f}",
            f"{new:.0f}",
            f"{repeated:.0f}",
            f"{new / repeated:.2f}",
            memory,
            alike,
        )
    Console(width=120).print(table)
    return int(wanted is not None and "oarlock" in found and found["oarlock"]["texts"] != wanted)


if __name__ == "__main__":
    sys.exit(main())
