"""Time a language model's decoding on Oarlock and in eager PyTorch, and check that their logits agree."""

import argparse
import statistics
import sys

from . import agreement, cold, language_model, limits, markdown

TOLERANCES = dict.fromkeys(language_model.DTYPES, agreement.OUTPUT_TOLERANCE)
TOLERANCES["bfloat16"] = agreement.BFLOAT16_TOLERANCE
EARLY_TOKENS = 10  # of the first request, which may be slow
_HEADINGS = ["Median token, ms", f"Slowest after the first {EARLY_TOKENS}, ms", "First prompt, s"]
_HEADINGS += ["Later prompts, ms", "All requests, s", "Peak MiB", "Share of the memory limit"]
_STATUSES = "The exit status is 0 on success, 1 if a worker fails or results disagree, and 2 for wrong usage."


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.decoding", description=__doc__, epilog=_STATUSES)
    dtypes = list(TOLERANCES)
    parser.add_argument(
        "--dtypes", nargs="+", choices=dtypes, default=dtypes, help="what to time (default: all)"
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
    later = statistics.mean(request[0] for request in seconds[1:] or seconds)
    return [
        1e3 * statistics.median(tokens),
        1e3 * slowest,
        seconds[0][0],
        1e3 * later,
        sum(map(sum, seconds)),
    ]


def _report(runs: dict[str, list[dict]], layers: int) -> None:
    bandwidth, rows = limits.measure().bytes, []  # only now, since a worker's peak memory starts from ours
    for dtype, replies in runs.items():
        least_ms = 1e3 * language_model.token_bytes(dtype, layers) / bandwidth
        found = [[*figures(reply["seconds"]), reply["peak_mib"]] for reply in replies]
        for labels, own in zip(([dtype, "Oarlock"], ["", "PyTorch"]), found):
            rows.append([*labels, *own, f"{least_ms / own[0]:.0%}"])
        if len(found) > 1:
            rows.append(["", "PyTorch / Oarlock", *(b / a for a, b in zip(*found))])
    print(markdown.table(["Weights", "Engine", *_HEADINGS], rows, labels=2))
    print(f"\nThe memory limit is {bandwidth / 1e9:.1f} GB/s.")


def main() -> int:
    arguments = _parse_arguments()
    sizes = arguments.layers, arguments.requests, arguments.tokens
    runs, comparisons, problems = {}, {}, []
    for dtype in dict.fromkeys(arguments.dtypes):
        print(f"timing {dtype}", file=sys.stderr)
        # Eager PyTorch has no narrow weights, so it only checks a few steps.
        timed = dtype not in language_model.NARROW
        try:
            ours = cold.run(sys.executable, "decoding_worker", "oarlock", dtype, *sizes)
            peer_sizes = sizes if timed else (arguments.layers, 1, EARLY_TOKENS)
            theirs = cold.run(sys.executable, "decoding_worker", "torch", dtype, *peer_sizes)
        except cold.WorkerError as error:
            problems.append(str(error))
            continue
        runs[dtype] = [ours, theirs] if timed else [ours]
        error = agreement.relative_error(ours["results"][: len(theirs["results"])], theirs["results"])
        comparisons[dtype] = agreement.Comparison("torch", error, TOLERANCES[dtype])
    if runs:
        _report(runs, arguments.layers)
    return agreement.exit_status(problems, comparisons)


if __name__ == "__main__":
    sys.exit(main())
