"""Time Oarlock beside Paddle, PyTorch, ONNX Runtime and OpenVINO, and check that their results agree."""

import argparse
import json
import math
import sys
from pathlib import Path

from rich.console import Console

from . import agreement, driver, limits, ratios, report
from .processes import add_paddle_option
from .workloads import ENGINES, MODES, WORKLOADS, Case

_ON_REQUEST = ("paddle", "train-read")
_STATUSES = "The exit status is 0 on success, 1 if a worker fails or results disagree, and 2 for wrong usage."


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__, epilog=_STATUSES)
    for option, choices in ("--models", list(WORKLOADS)), ("--engines", list(ENGINES)), ("--modes", MODES):
        usual = [choice for choice in choices if choice not in _ON_REQUEST]
        parser.add_argument(
            option,
            nargs="+",
            choices=choices,
            default=usual,
            help=f"what to time (default: {' '.join(usual)})",
        )
    parser.add_argument("--scale", type=int, default=1, help="multiplies each batch (default: 1)")
    parser.add_argument(
        "--kernels", type=int, default=0, metavar="N", help="list Oarlock's N slowest kernels"
    )
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the ratios against the peers here")
    parser.add_argument("--seconds", type=float, default=2.0, help="time given to each figure (default: 2)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    add_paddle_option(parser)
    arguments = parser.parse_args()
    if not 0 < arguments.seconds < math.inf:
        parser.error(f"--seconds: expected a positive number, got {arguments.seconds}")
    if arguments.scale < 1:
        parser.error(f"--scale: expected a positive number, got {arguments.scale}")
    for option, path in ("--json", arguments.json), ("--plot", arguments.plot):
        if path and (path.is_dir() or not path.parent.is_dir()):
            parser.error(f"{option}: {path} is not a file in an existing directory")
    if not any(mode in ENGINES[engine] for engine in arguments.engines for mode in arguments.modes):
        parser.error("--modes: these engines run only infer")
    return arguments


def main() -> int:
    arguments = _parse_arguments()
    measurements = []
    for model in dict.fromkeys(arguments.models):
        print(f"timing {model}", file=sys.stderr)
        # Only cases that are compared with each other need to be alive together.
        for modes in ("infer",), ("train", "train-read"):
            cases = [
                Case(engine, model, mode, arguments.scale)
                for mode in modes
                for engine in ENGINES
                if mode in arguments.modes and engine in arguments.engines
                if mode in ENGINES[engine]
            ]
            measurements += driver.measure(cases, arguments.seconds, arguments.paddle_python)

    comparisons = agreement.compare({m.case: m.results for m in measurements if not m.failure})
    most = limits.measure()
    records, machine = report.records(measurements, comparisons, most), report.machine(most)
    compared, console = ratios.find(records), Console(width=120, markup=False)
    for record in records:
        if arguments.kernels > 0 and record.get("kernels"):
            console.print(report.kernel_table(record, arguments.kernels))
    console.print(report.table(records), ratios.table(compared), machine)
    if arguments.json:
        arguments.json.write_text(json.dumps({"machine": machine, "cases": records}, indent=2))
    if arguments.plot:
        ratios.plot(compared, arguments.plot)

    if not comparisons:
        print("No results were checked: that takes two engines.", file=sys.stderr)
    return agreement.exit_status([f"{m.case}: {m.failure}" for m in measurements if m.failure], comparisons)


if __name__ == "__main__":
    sys.exit(main())
