"""Time Oarlock beside Paddle, PyTorch and ONNX Runtime, and check that their results agree."""

import argparse
import json
import math
import os
import shutil
import sys
from pathlib import Path

from rich.console import Console

from . import agreement, driver, report
from .workloads import ENGINES, MODES, WORKLOADS, Case


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    for option, choices in ("--models", list(WORKLOADS)), ("--engines", ENGINES), ("--modes", MODES):
        parser.add_argument(option, nargs="+", choices=choices, default=choices, help="default: all")
    parser.add_argument("--seconds", type=float, default=2.0, help="time given to each figure (default: 2)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    parser.add_argument(
        "--paddle-python",
        default=sys.executable,
        metavar="PATH",
        help="an interpreter that has the real Paddle (default: this one)",
    )
    arguments = parser.parse_args()
    if not 0 < arguments.seconds < math.inf:
        parser.error(f"--seconds: expected a positive number, got {arguments.seconds}")
    if arguments.json and (arguments.json.is_dir() or not arguments.json.parent.is_dir()):
        parser.error(f"--json: {arguments.json} is not a file in an existing directory")
    if set(arguments.engines) == {"onnxruntime"} and "infer" not in arguments.modes:
        parser.error("--modes: onnxruntime runs only infer")
    if not (python := shutil.which(arguments.paddle_python)):
        parser.error(f"--paddle-python: {arguments.paddle_python} is not an executable")
    arguments.paddle_python = os.path.abspath(python)
    return arguments


def main() -> int:
    arguments = _parse_arguments()
    measurements = []
    for model in dict.fromkeys(arguments.models):
        print(f"timing {model}", file=sys.stderr)
        # Only cases that are compared with each other need to be alive together.
        for modes in ("infer",), ("train", "train-read"):
            cases = [
                Case(engine, model, mode)
                for mode in modes
                for engine in ENGINES
                if mode in arguments.modes and engine in arguments.engines
                if mode == "infer" or engine != "onnxruntime"
            ]
            measurements += driver.measure(cases, arguments.seconds, arguments.paddle_python)

    comparisons = agreement.compare(measurements)
    records = report.records(measurements, comparisons)
    Console(width=120).print(report.table(records))
    if arguments.json:
        arguments.json.write_text(json.dumps({"machine": report.machine(), "cases": records}, indent=2))

    problems = [f"{' '.join(m.case)}: {m.failure}" for m in measurements if m.failure]
    problems += [
        f"{' '.join(case)}: differs from {c.reference} by {c.error:.1e}; the tolerance is {c.tolerance:.0e}"
        for case, c in comparisons.items()
        if not c.agrees
    ]
    for problem in problems:
        print(problem, file=sys.stderr)
    if not comparisons:
        print("No results were checked: that takes two engines.", file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
