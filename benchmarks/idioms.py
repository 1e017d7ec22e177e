"""Time everyday eager programs on Oarlock and on Paddle from their first call, and check that they agree."""

import argparse
import statistics
import sys

from . import agreement, cold, markdown
from .processes import add_paddle_option

PROGRAMS = (
    "gan",
    "policy_gradient",
    "clipping_and_averaging",
    "k_means",
    "adaptive_ode",
    "graph_network",
    "ctc_training",
    "multi_scale_images",
    "box_matching",
    "tree_network",
    "padded_sequences",
    "confusion_matrix",
    "adversarial_attack",
    "power_iteration",
    "lbfgs_fit",
    "physics_informed",
)
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
_STATUSES = "The exit status is 0 on success, 1 if a worker fails or results disagree, and 2 for wrong usage."


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.idioms", description=__doc__, epilog=_STATUSES
    )
    parser.add_argument(
        "--programs",
        nargs="+",
        choices=PROGRAMS,
        default=PROGRAMS,
        metavar="NAME",
        help=f"what to time (default: {' '.join(PROGRAMS)})",
    )
    parser.add_argument("--rounds", type=int, default=30, help="rounds of each program (default: 30)")
    add_paddle_option(parser)
    arguments = parser.parse_args()
    if arguments.rounds < 2:
        parser.error(f"--rounds: expected at least 2, got {arguments.rounds}")
    return arguments


def _later_ms(seconds: list[float]) -> float:
    return 1e3 * statistics.median(seconds[len(seconds) // 2 :])


def table(times: dict[str, tuple[list[float], list[float]]]) -> str:
    """From each program's seconds for each round, on Oarlock and on Paddle."""
    rows = []
    for name, engines in times.items():
        rows.append([f"`{name}`"])
        for summary in sum, _later_ms:
            ours, theirs = map(summary, engines)
            rows[-1] += [ours, theirs, theirs / ours]
    whole, later = (statistics.geometric_mean(row[column] for row in rows) for column in (3, 6))
    headings = ["Program", "All rounds: Oarlock, s", "Paddle, s", "Paddle / Oarlock"]
    headings += ["A later round: Oarlock, ms", "Paddle, ms", "Paddle / Oarlock"]
    return markdown.table(headings, [*rows, ["Geometric mean", "", "", whole, "", "", later]])


def _measure(name: str, rounds: int, paddle_python: str) -> tuple[dict, dict]:
    ours = cold.run(sys.executable, "idioms_worker", "oarlock", name, rounds)
    # Small work may lose by Paddle's threads, so it gets the better of two runs.
    tries = (cold.run(paddle_python, "idioms_worker", "paddle", name, rounds, **x) for x in ({}, _ONE_THREAD))
    return ours, min(tries, key=lambda run: sum(run["seconds"]))


def main() -> int:
    arguments = _parse_arguments()
    times, comparisons, problems = {}, {}, []
    for name in dict.fromkeys(arguments.programs):
        print(f"timing {name}", file=sys.stderr)
        try:
            ours, theirs = _measure(name, arguments.rounds, arguments.paddle_python)
        except cold.WorkerError as error:
            problems.append(str(error))
            continue
        times[name] = ours["seconds"], theirs["seconds"]
        error = agreement.relative_error(ours["results"], theirs["results"])
        comparisons[name] = agreement.Comparison("paddle", error, agreement.LOSS_TOLERANCE)
    if times:
        print(table(times))
    return agreement.exit_status(problems, comparisons)


if __name__ == "__main__":
    sys.exit(main())
