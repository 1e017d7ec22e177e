"""Measures the peak memory of a text detector on an A4 page, at several resolutions."""

import argparse
import itertools
import sys
from pathlib import Path

from . import agreement, cold, markdown
from .processes import add_paddle_option

# For each: its library, and its value of OARLOCK_COMPILE.
ENGINES = {
    "default": ("oarlock", "auto"),
    "direct": ("oarlock", "never"),
    "compiled": ("oarlock", "always"),
    "paddle": ("paddle", "auto"),
}
TOLERANCE = 1e-3
_STATUSES = "The exit status is 0 on success, 1 if a worker fails or results disagree, and 2 for wrong usage."


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.page_memory", description=__doc__, epilog=_STATUSES
    )
    parser.add_argument("folder", type=Path, help="a detector's folder, as PaddleOCR has it")
    parser.add_argument("--dpi", type=int, nargs="+", default=[75, 150, 300], help="the resolutions")
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES), help="what to run")
    parser.add_argument("--pages", type=int, default=1, help="how many pages each process reads")
    parser.add_argument("--gib", type=int, default=12, help="the address space that a process may take")
    add_paddle_option(parser)
    return parser.parse_args()


def main() -> int:
    arguments = _parse_arguments()
    rows, comparisons, problems = [], {}, []
    for dpi in arguments.dpi:
        job, runs = (arguments.folder.absolute(), dpi, arguments.pages, arguments.gib), {}
        for engine in arguments.engines:
            print(f"running {engine} at {dpi} dpi", file=sys.stderr)
            library, tiers = ENGINES[engine]
            python = arguments.paddle_python if library == "paddle" else sys.executable
            try:
                runs[engine] = cold.run(python, "page_memory_worker", library, *job, OARLOCK_COMPILE=tiers)
            except cold.WorkerError as error:
                problems.append(str(error))
        rows.append([str(dpi), *(runs[x]["peak_mib"] if x in runs else "failed" for x in arguments.engines)])
        for engine, peer in itertools.pairwise(runs):
            error = agreement.relative_error(runs[engine]["results"], runs[peer]["results"])
            comparisons[f"{engine} at {dpi} dpi"] = agreement.Comparison(peer, error, TOLERANCE)
    print(markdown.table(["dpi", *(f"{engine}, MiB" for engine in arguments.engines)], rows))
    return agreement.exit_status(problems, comparisons)


if __name__ == "__main__":
    sys.exit(main())
