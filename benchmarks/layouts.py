"""Measure each rank's memory, and the bytes that it sends in a step, under each layout beside the theory."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from . import markdown

STATUSES = "The exit status is 0 on success, 1 if the job fails, and 2 for wrong usage."
LAYOUTS = ("data", "stage1", "stage2", "stage3")
FIGURES = {
    "weights": "Weights", "state": "Adam's state", "gradients": "Gradients", "building": "Peak: building",
    "passes": "Peak: passes", "update": "Peak: update", "sent": "Sent",
}  # fmt: skip


def theory(layout: str, ranks: int) -> dict[str, float]:
    """A reduce-scatter or an all-gather sends all but a rank's share, and an all-reduce is one of each."""
    stage, share = LAYOUTS.index(layout), 1 / ranks
    return {
        "weights": share if stage >= 3 else 1,
        "state": 2 * (share if stage >= 1 else 1),
        "gradients": share if stage >= 2 else 1,
        "sent": (3 if stage == 3 else 2) * (1 - share),
    }


def measure(ranks: int, layouts: list[str], width: int, blocks: int, steps: int) -> dict[str, dict]:
    """For each layout, the greatest of the ranks' figures."""
    worker = Path(__file__).with_name("layouts_worker.py")
    command = [sys.executable, "-m", "oarlock", "run", "-n", ranks, worker, width, blocks, steps, *layouts]
    return json.loads(subprocess.run([*map(str, command)], stdout=subprocess.PIPE, check=True).stdout)


def table(ranks: int, found: dict[str, dict]) -> str:
    def cell(layout: str, figure: str) -> str:
        wanted = theory(layout, ranks).get(figure)
        return f"{found[layout][figure]:.2f}" + ("" if wanted is None else f" ({wanted:.2f})")

    return markdown.table(
        ["Layout", *FIGURES.values()], [[x, *(cell(x, figure) for figure in FIGURES)] for x in found]
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.layouts", description=__doc__, epilog=STATUSES)
    parser.add_argument("--ranks", type=int, default=2, help="how many the job has")
    parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=LAYOUTS, help="what to measure")
    parser.add_argument("--width", type=int, default=512, help="of the model")
    parser.add_argument("--blocks", type=int, default=12, help="of the model, each with two linear layers")
    parser.add_argument("--steps", type=int, default=3, help="of which the last is measured; at least 2")
    options = parser.parse_args()
    if min(options.ranks, options.steps) < 2:
        parser.error("--ranks and --steps must be at least 2")
    found = measure(options.ranks, options.layouts, options.width, options.blocks, options.steps)
    print("In units of the whole model's bytes, with the theory in brackets:\n")
    print(table(options.ranks, found))


if __name__ == "__main__":
    main()
