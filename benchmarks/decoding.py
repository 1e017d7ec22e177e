"""Time a language model's decoding on Oarlock and in eager PyTorch, and check that their logits agree."""

import argparse
import statistics
import sys

from . import agreement, cold, language_model, markdown

TOLERANCES = {"float32": agreement.OUTPUT_TOLERANCE, "bfloat16": agreement.BFLOAT16_TOLERANCE}
EARLY_TOKENS = 10  # of the first request, which may be slow
_HEADINGS = ["Median token, ms", f"Slowest after the first {EARLY_TOKENS}, ms", "First prompt, s"]
_HEADINGS += ["All requests, s", "Peak MiB"]
_STATUSES = "The exit status is 0 on success, 1 if a worker fails or results disagree, and 2 for wrong usage."


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.decoding", description=__doc__, epilog=_STATUSES)
    dtypes = list(TOLERANCES)
    parser.add_argument(
        "--dtypes", nargs="+", choices=dtypes, default=dtypes, help="what to time (default: both)"
    )
    counts = {
        "layers": (language_model.LAYERS, 1, "the model's depth"),
        "requests": (3, 1, "how many prompts to answer"),
        "tokens": (64, EARLY_TOKENS + 1, "the length of each answer"),
    }
    for name, (default, _, meaning) in counts.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"{meaning} (default: {default})")
    arguments = parser.parse_args()
    for name, (_, least, _) in counts.items():
        if (given := getattr(arguments, name)) < least:
            parser.error(f"--{name}: expected at least {least}, got {given}")
    return arguments


def figures(seconds: list[list[float]]) -> list[float]:
    """From the times of each request's steps. The first of those reads the prompt, and is no mere token."""
    tokens = [step for request in seconds for step in request[1:]]
    slowest = max(tokens[EARLY_TOKENS - 1 :])
    return [1e3 * statistics.median(tokens), 1e3 * slowest, seconds[0][0], sum(map(sum, seconds))]


def main() -> int:
    arguments = _parse_arguments()
    sizes = arguments.layers, arguments.requests, arguments.tokens
    rows, comparisons, problems = [], {}, []
    for dtype in dict.fromkeys(arguments.dtypes):
        print(f"timing {dtype}", file=sys.stderr)
        try:
            runs = [
                cold.run(sys.executable, "decoding_worker", x, dtype, *sizes) for x in ("oarlock", "torch")
            ]
        except cold.WorkerError as error:
            problems.append(str(error))
            continue
        ours, theirs = ([*figures(run["seconds"]), run["peak_mib"]] for run in runs)
        rows += [[dtype, "Oarlock", *ours], ["", "PyTorch", *theirs]]
        rows.append(["", "PyTorch / Oarlock", *(b / a for a, b in zip(ours, theirs))])
        error = agreement.relative_error(*(run["results"] for run in runs))
        comparisons[dtype] = agreement.Comparison("torch", error, TOLERANCES[dtype])
    if rows:
        print(markdown.table(["Weights", "Engine", *_HEADINGS], rows, labels=2))
    return agreement.exit_status(problems, comparisons)


if __name__ == "__main__":
    sys.exit(main())
