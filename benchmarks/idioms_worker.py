"""The process that runs one everyday program: `python -m benchmarks.idioms_worker LIBRARY PROGRAM ROUNDS`."""

import sys
import time

import numpy as np

from .processes import import_on, replying


def main() -> None:
    library, name, count = sys.argv[1:]
    with replying() as reply:
        rounds = getattr(import_on(library, ".paddle_programs"), name)(np.random.default_rng(0))
        seconds, results = [], []
        for _ in range(int(count)):
            started = time.perf_counter()
            results.append(float(next(rounds)))
            seconds.append(time.perf_counter() - started)
        reply({"seconds": seconds, "results": results})


if __name__ == "__main__":
    main()
