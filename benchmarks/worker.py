"""The process that runs one case: `python -m benchmarks.worker ENGINE MODEL MODE SCALE`.

It warms up and prints one line of JSON. Each line that it then reads is a number of seconds
to time steps for, and is answered by another line of JSON.
"""

import importlib.metadata
import itertools
import sys
import time
from collections.abc import Callable, Iterator

from . import warming
from .agreement import sample
from .processes import import_on, peak_mib, replying
from .workloads import Case, Step

WARM_UP_STEPS = 10


def warm_up(case: Case, numbers: Iterator[int]) -> tuple[Step, dict]:
    """Build the case and run its untimed steps. The results of the first are compared between engines."""
    is_oarlock = case.library == "oarlock"
    engine = import_on(case.library, f".{'paddle' if is_oarlock else case.library}_engine")
    step = engine.prepare(case)
    started = time.perf_counter()
    results = [sample(step(next(numbers))) for _ in range(WARM_UP_STEPS)]
    warming.warm(case.library, lambda: step(next(numbers)))
    summary = {"warm_up_seconds": time.perf_counter() - started, "peak_mib": peak_mib()}
    if is_oarlock:  # those ran in the direct tier, so a fresh model repeats them on the code that is timed
        results = [sample(result) for result in map(engine.prepare(case), range(WARM_UP_STEPS))]
    return step, summary | {
        "version": importlib.metadata.version("oarlock") if is_oarlock else engine.VERSION,
        "results": results,
        "kernels": _kernels(step) if is_oarlock else None,
    }


def _kernels(step: Step) -> dict[str, dict[str, float]]:
    """What each kernel takes and does in one step. Timed one by one, they run a little slower."""
    import oarlock

    with oarlock.observe() as seen:
        for number in range(WARM_UP_STEPS):
            step(number)
    return {
        name: {key: total / WARM_UP_STEPS for key, total in vars(totals).items()}
        for name, totals in seen.kernels.items()
    }


def time_round(step: Step, numbers: Iterator[int], seconds: float) -> dict:
    """Time steps for about `seconds`, and at least one."""
    step(next(numbers))  # Other engines have run since the last round: refill caches and wake threads.
    durations = []
    processor_start = time.process_time()
    end = time.perf_counter()
    deadline = end + seconds
    while not durations or end < deadline:
        number = next(numbers)
        start = time.perf_counter()
        step(number)
        end = time.perf_counter()
        durations.append(end - start)
    return {"durations": durations, "processor_seconds": time.process_time() - processor_start}


def time_rounds(step: Step, reply: Callable[[dict], None], numbers: Iterator[int] | None = None) -> None:
    """Answers each request for a round."""
    numbers = numbers or itertools.count()
    for line in sys.stdin:
        reply(time_round(step, numbers, float(line)))


def main() -> None:
    with replying() as reply:
        numbers = itertools.count()
        step, summary = warm_up(Case(*sys.argv[1:4], int(sys.argv[4])), numbers)
        reply(summary)
        time_rounds(step, reply, numbers)


if __name__ == "__main__":
    main()
