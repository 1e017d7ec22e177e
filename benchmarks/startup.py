"""Time a predictor's first result and a model's first training steps, on Oarlock and on Paddle."""

import argparse
import statistics
import sys
import tempfile

from . import agreement, cold, markdown
from .processes import add_paddle_option
from .startup_worker import FIRST_STEPS
from .workloads import WORKLOADS, Case

_ENGINES = {"infer": ("oarlock-predictor", "paddle-predictor"), "train": ("oarlock", "paddle")}
_USUAL_MODELS = ("mlp", "resnet18", "mobilenetv2", "transformer", "lstm")
_LATER = {
    "Until steady, s": lambda run: run["until_steady"],
    "Slowest on the way, ms": lambda run: 1e3 * run["slowest"],
    "Steady, ms": lambda run: 1e3 * run["steady"],
    "Peak MiB": lambda run: run["peak_mib"],
}
_COLUMNS = {
    "infer": {
        "Import, s": lambda run: run["importing"],
        "Load and first result, s": lambda run: run["preparing"] + run["first"],
        **_LATER,
    },
    "train": {
        "Build, s": lambda run: run["preparing"],
        "First step, s": lambda run: run["first"],
        f"First {FIRST_STEPS} steps, s": lambda run: run["first_steps"],
        **_LATER,
    },
}
_STATUSES = "The exit status is 0 on success, 1 if a worker fails or results disagree, and 2 for wrong usage."


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.startup", description=__doc__, epilog=_STATUSES)
    for option, choices, usual in ("--models", WORKLOADS, _USUAL_MODELS), ("--modes", _ENGINES, _ENGINES):
        parser.add_argument(
            option,
            nargs="+",
            choices=list(choices),
            default=list(usual),
            help=f"what to time (default: {' '.join(usual)})",
        )
    add_paddle_option(parser)
    return parser.parse_args()


def table(mode: str, runs: dict[str, list[dict]]) -> str:
    """From each model's runs, on Oarlock and on Paddle."""
    columns, rows, means = _COLUMNS[mode], [], []
    for model, (ours, theirs) in runs.items():
        rows.append([f"`{model}`", "Oarlock", *(column(ours) for column in columns.values())])
        rows.append(["", "Paddle", *(column(theirs) for column in columns.values())])
    for column in columns.values():
        pairs = [(column(ours), column(theirs)) for ours, theirs in runs.values()]
        means.append(statistics.geometric_mean(b / a for a, b in pairs) if all(map(all, pairs)) else "")
    rows.append(["Geometric mean", "Paddle / Oarlock", *means])
    return markdown.table([{"infer": "Predictor", "train": "Training"}[mode], "Engine", *columns], rows, 2)


def _measure(model: str, mode: str, paddle_python: str) -> dict[Case, dict]:
    with tempfile.TemporaryDirectory() as folder:
        if mode == "infer":  # both predictors read the files that Paddle writes
            cold.run(paddle_python, "startup_worker", "paddle", model, "save", folder)
        return {
            Case(engine, model, mode): cold.run(python, "startup_worker", engine, model, mode, folder)
            for engine, python in zip(_ENGINES[mode], (sys.executable, paddle_python))
        }


def main() -> int:
    arguments = _parse_arguments()
    comparisons, problems = {}, []
    for mode in dict.fromkeys(arguments.modes):
        runs = {}
        for model in dict.fromkeys(arguments.models):
            print(f"timing {model} {mode}", file=sys.stderr)
            try:
                found = _measure(model, mode, arguments.paddle_python)
            except cold.WorkerError as error:
                problems.append(str(error))
                continue
            runs[model] = list(found.values())
            comparisons |= agreement.compare({case: run["results"] for case, run in found.items()})
        if runs:
            print(table(mode, runs), end="\n\n", flush=True)
    return agreement.exit_status(problems, comparisons)


if __name__ == "__main__":
    sys.exit(main())
