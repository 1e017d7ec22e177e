"""Prints the kernels of each benchmark model, so that a refactoring can show that it changed none.

    python tools/kernel_texts.py > before.txt      # and again afterwards; then `diff` the two

It covers inference in eager mode and in a predictor, and three steps of training.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

RUNS = (("oarlock", "infer", 1), ("oarlock-predictor", "infer", 1), ("oarlock", "train", 3))


def main(models: list[str]) -> None:
    import oarlock

    oarlock.install()
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from benchmarks import paddle_engine, workloads

    for model in models or workloads.WORKLOADS:
        for engine, mode, steps in RUNS:
            case = workloads.Case(engine, model, mode)
            step = paddle_engine.prepare(case)
            with oarlock.observe() as seen:
                for number in range(steps):
                    step(number)
            for number, compilation in enumerate(seen.compilations):
                print(f"=== {case}, compilation {number}\n{compilation.kernels}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="The exit status is 0 unless a model fails to run."
    )
    parser.add_argument("models", nargs="*", help="the benchmark models to print (default: all)")
    chosen = parser.parse_args().models
    with tempfile.TemporaryDirectory() as cache:  # or stored schedules would stand in for the compiler's
        os.environ |= {"OARLOCK_CACHE_DIR": cache, "OARLOCK_COMPILE": "always"}
        main(chosen)
