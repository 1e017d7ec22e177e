"""Time a chain of eager operators on tensors so small that nearly all of the cost is Python's."""

import argparse
import statistics
import time

import numpy as np

from oarlock import paddle

from . import warming

TURNS, CALLS_A_TURN, CHAINS = 25, 4, 500


def chain(x, y):
    for _ in range(TURNS):
        x = paddle.nn.functional.relu(x * 0.5 + y) - y
    return x.numpy()


def microseconds_a_call(tracked: bool) -> float:
    """A chain's time, up to the read of its result, shared out among the calls."""
    x, y = (paddle.to_tensor(np.ones((4, 4), np.float32), stop_gradient=not tracked) for _ in range(2))
    warming.warm("oarlock", lambda: chain(x, y))
    durations = []
    for _ in range(CHAINS):
        started = time.perf_counter()
        chain(x, y)
        durations.append(time.perf_counter() - started)
    return 1e6 * statistics.median(durations) / (TURNS * CALLS_A_TURN)


if __name__ == "__main__":
    statuses = "The exit status is 0, or 2 for wrong usage."
    argparse.ArgumentParser(
        "python -m benchmarks.small_ops", description=__doc__, epilog=statuses
    ).parse_args()
    for title, tracked in ("without gradients", False), ("on the tape", True):
        print(f"{microseconds_a_call(tracked):.2f} µs a call, {title}")
