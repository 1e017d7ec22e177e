"""Runs the tests that need a GPU, and times Oarlock there beside PyTorch: `python -m benchmarks.gpu`."""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from . import agreement, markdown, processes
from .gpu_workloads import WORKLOADS

ENGINES = ("oarlock", "torch", "torch-compile")
_ROUNDS = 3
_TF32_TOLERANCE = 1e-2
_STATUSES = "The exit status is 0 on success, 1 if anything fails or results disagree, and 2 for wrong usage."

Case = tuple[str, str]  # a workload and an engine


def measure(cases: Sequence[Case], device: str) -> dict[Case, list[dict]]:
    """Each case's replies. All warm up at once, and then take turns. One that fails has too few."""
    replies: dict[Case, list[dict]] = {case: [] for case in cases}
    with contextlib.ExitStack() as stack:
        workers = {
            case: stack.enter_context(processes.start(sys.executable, "gpu_worker", *case[::-1], device))
            for case in cases
        }
        for turn in range(1 + _ROUNDS):
            for case, worker in workers.items():
                if len(replies[case]) == turn:
                    if turn:
                        print(file=worker.stdin, flush=True)
                    replies[case] += [json.loads(line)] if (line := worker.stdout.readline()) else []
    return replies


def table(replies: dict[Case, list[dict]]) -> str:
    rows = []
    for (name, engine), (first, *rounds) in replies.items():
        steps = [1e3 * round["step"] for round in rounds]
        spread = f"{markdown.number(min(steps))} to {markdown.number(max(steps))}"
        peak = rounds[-1]["peak_bytes"] / 2**20
        rows.append([name, engine, statistics.median(steps), spread, first["first"], peak])
    return markdown.table(["Workload", "Engine", "ms a step", "Range", "First round, s", "Peak MiB"], rows, 2)


def comparisons(replies: dict[Case, list[dict]]) -> dict[object, agreement.Comparison]:
    return {
        f"{name} {engine}": agreement.Comparison(
            "torch",
            agreement.relative_error(first["results"], replies[name, "torch"][0]["results"]),
            agreement.BFLOAT16_TOLERANCE if WORKLOADS[name].bfloat16 else _TF32_TOLERANCE,
        )
        for (name, engine), (first, *_) in replies.items()
        if engine != "torch" and (name, "torch") in replies
    }


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__, epilog=_STATUSES)
    parser.add_argument(
        "--workloads", nargs="+", choices=WORKLOADS, default=[*WORKLOADS], help="what to time"
    )
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=ENGINES, help="what to time them on")
    parser.add_argument("--together", type=int, default=1, help="how many workloads share the card")
    parser.add_argument("--device", choices=("gpu", "xla"), default="gpu", help="xla rehearses on the host")
    parser.add_argument("--no-tests", action="store_true", help="only time")
    options, failures, replies = parser.parse_args(), [], {}
    tests = [sys.executable, "-m", "pytest", "-q", "-m", "gpu", "-n", "auto", "tests/devices"]
    if not options.no_tests and subprocess.call(tests, cwd=Path(__file__).parents[1]):
        failures.append("the tests failed")
    for start in range(0, len(options.workloads), options.together):
        cases = [
            (name, engine)
            for name in options.workloads[start : start + options.together]
            for engine in options.engines
            if engine != "torch-compile" or WORKLOADS[name].mode == "train"
        ]
        replies |= measure(cases, options.device)
    failures += [f"{' '.join(case)} failed" for case, found in replies.items() if len(found) <= _ROUNDS]
    replies = {case: found for case, found in replies.items() if len(found) > _ROUNDS}
    compared = comparisons(replies)
    print(
        table(replies), *(f"{x} differs from torch by {y.error:.1e}" for x, y in compared.items()), sep="\n"
    )
    return agreement.exit_status(failures, compared)


if __name__ == "__main__":
    sys.exit(main())
