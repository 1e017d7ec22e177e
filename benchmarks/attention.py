"""Times layers of causal attention, forward and backward, and measures their memory, beside PyTorch's."""

import argparse
import itertools
import sys

from . import agreement, cold, markdown

LIBRARIES = "oarlock", "torch"
TOLERANCES = {"float32": 1e-4, "bfloat16": 5e-2}
COLUMNS = {"first_ms": "first step, ms", "ms": "later, ms", "added_mib": "MiB"}
_STATUSES = "The exit status is 0 on success, 1 if a worker fails or results disagree, and 2 for wrong usage."


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.attention", description=__doc__, epilog=_STATUSES)
    parser.add_argument("--lengths", type=int, nargs="+", default=[256, 2048, 4096], help="in tokens")
    parser.add_argument("--dtypes", nargs="+", choices=TOLERANCES, default=list(TOLERANCES), help="to run in")
    parser.add_argument("--seconds", type=float, default=1, help="for which each process takes later steps")
    return parser.parse_args()


def main() -> int:
    arguments = _parse_arguments()
    rows, comparisons, problems = [], {}, []
    for dtype, length in itertools.product(arguments.dtypes, arguments.lengths):
        print(f"running {length} tokens in {dtype}", file=sys.stderr)
        job = dtype, length, arguments.seconds
        try:
            ours, peer = (cold.run(sys.executable, "attention_worker", name, *job) for name in LIBRARIES)
        except cold.WorkerError as error:
            problems.append(str(error))
            continue
        figures = (run[column] for column in COLUMNS for run in (ours, peer))
        rows.append([dtype, str(length), *figures, peer["ms"] / ours["ms"]])
        error = max(map(agreement.relative_error, ours["results"], peer["results"]))
        comparisons[f"{length} tokens in {dtype}"] = agreement.Comparison("torch", error, TOLERANCES[dtype])
    headings = (f"{name}: {title}" for title in COLUMNS.values() for name in LIBRARIES)
    print(markdown.table(["dtype", "tokens", *headings, "speed-up"], rows, labels=2))
    return agreement.exit_status(problems, comparisons)


if __name__ == "__main__":
    sys.exit(main())
