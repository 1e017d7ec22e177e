"""The process that starts one case: `python -m benchmarks.startup_worker ENGINE MODEL MODE FOLDER`.

A predictor loads its model from the folder. With the mode `save`, the process only writes it there.
"""

import array
import sys
import time

import numpy as np

from . import agreement, warming
from .processes import import_on, peak_mib, replying
from .workloads import Batches, Case

FIRST_STEPS = 20
_RUN = 5  # steps in a row whose median must be steady, so that one lucky step does not count
_STEADY_SECONDS = 1.0
_MARGIN = 1.1


def summary(durations: np.ndarray, warm_from: int) -> dict:
    """The steps from `warm_from` on give the steady speed."""
    steady = np.median(durations[warm_from:])
    runs = np.median(np.lib.stride_tricks.sliding_window_view(durations, _RUN), axis=1)
    fast = durations[: len(runs)] <= _MARGIN * steady
    reached = min(np.flatnonzero(fast & (runs <= _MARGIN * steady)), default=warm_from)
    return {
        "first": durations[0],
        "first_steps": durations[:FIRST_STEPS].sum(),
        "until_steady": durations[:reached].sum(),
        "slowest": durations[1 : max(reached, FIRST_STEPS)].max(),
        "steady": steady,
    }


def _measure(case: Case, folder: str) -> dict:
    started = time.perf_counter()
    engine = import_on(case.library, ".paddle_engine")
    importing = time.perf_counter() - started
    batches = Batches(case)
    started = time.perf_counter()
    step = engine.predicting(case, folder, batches) if case.mode == "infer" else engine.prepare(case)
    preparing = time.perf_counter() - started
    durations = array.array("d")

    def timed():
        started = time.perf_counter()
        result = step(len(durations))
        durations.append(time.perf_counter() - started)
        return result

    results = [agreement.sample(timed()) for _ in range(FIRST_STEPS)]
    warming.warm(case.library, timed)
    warm_from, deadline = len(durations), time.perf_counter() + _STEADY_SECONDS
    while len(durations) < warm_from + _RUN or time.perf_counter() < deadline:
        timed()
    figures = {"importing": importing, "preparing": preparing, "peak_mib": peak_mib()}
    return figures | summary(np.array(durations), warm_from) | {"results": results}


def main() -> None:
    engine, model, mode, folder = sys.argv[1:]
    with replying() as reply:
        if mode == "save":
            import_on(engine, ".paddle_engine").save(Case(engine, model, "infer"), folder)
            reply({})
        else:
            reply(_measure(Case(engine, model, mode), folder))


if __name__ == "__main__":
    main()
