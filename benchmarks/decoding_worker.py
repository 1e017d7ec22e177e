"""The process that decodes: `python -m benchmarks.decoding_worker LIBRARY DTYPE LAYERS REQUESTS TOKENS`."""

import sys
import time

from . import language_model
from .processes import import_on, peak_mib, replying

_SAMPLED = 97  # one logit in so many is compared


def main() -> None:
    library, dtype = sys.argv[1:3]
    layers, count, tokens = map(int, sys.argv[3:])
    requests = list(language_model.requests(count, tokens))
    with replying() as reply:
        engine = import_on(library, f".{'paddle' if library == 'oarlock' else library}_decoder")
        decode = engine.prepare(dtype, layers, sum(ids.size for ids in requests[-1]))
        seconds, results = [], []
        for request in requests:
            cache = {}
            seconds.append([])
            for ids in request:
                started = time.perf_counter()
                logits = decode(ids, cache)
                seconds[-1].append(time.perf_counter() - started)
                results.append(logits[0, ::_SAMPLED].tolist())
        reply({"seconds": seconds, "results": results, "peak_mib": peak_mib()})


if __name__ == "__main__":
    main()
