"""The process that runs one workload on a GPU: `python -m benchmarks.gpu_worker ENGINE WORKLOAD DEVICE`.

It warms up and prints one line of JSON. Each line that it then reads asks it to time a round.
"""

import itertools
import sys
import time

from .agreement import sample
from .gpu_workloads import LONGEST, PROMPT, WORKLOADS
from .processes import import_on, replying
from .workloads import CHECKED_LOSSES

_TRAINING_STEPS = 20


def main() -> None:
    (library, _, manner), workload = sys.argv[1].partition("-"), WORKLOADS[sys.argv[2]]
    with replying() as reply:
        engine = import_on(library, ".gpu_paddle" if library == "oarlock" else ".gpu_torch")
        step, numbers = engine.prepare(workload, sys.argv[3], manner), itertools.count()
        count = {"train": _TRAINING_STEPS, "decode": LONGEST - PROMPT}.get(
            workload.mode, len(workload.shapes)
        )
        started = time.perf_counter()
        results = [sample(engine.read(step(next(numbers)))) for _ in range(count)]
        checked = results[:CHECKED_LOSSES] if workload.mode == "train" else results[:: count // 4]
        reply({"first": time.perf_counter() - started, "results": checked})
        for _ in sys.stdin:
            started = time.perf_counter()
            for turn in range(1, count + 1):
                result = step(next(numbers))
                if workload.mode != "train" or turn == count:
                    engine.read(result)
            reply({"step": (time.perf_counter() - started) / count, "peak_bytes": engine.peak_bytes()})


if __name__ == "__main__":
    main()
