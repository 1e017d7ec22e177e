"""The process that serves one network: `python -m benchmarks.networks_worker ENGINE MODEL FEED`."""

import contextlib
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from . import warming
from .agreement import sample
from .processes import cores, import_on, replying
from .worker import WARM_UP_STEPS, time_rounds


class Serving(NamedTuple):
    engine: str
    model: str
    feed: str

    @property
    def library(self) -> str:
        return self.engine.partition("-")[0]


def _predicting(serving: Serving, feed: dict) -> Callable[[], list]:
    inference = import_on("oarlock", "paddle.inference")
    config = inference.Config(serving.model)
    if serving.engine == "oarlock-bfloat16":
        config.enable_mkldnn_bfloat16()
    config.set_cpu_math_library_num_threads(cores())
    predictor = inference.create_predictor(config)
    inputs = [(predictor.get_input_handle(name), array) for name, array in feed.items()]
    outputs = list(map(predictor.get_output_handle, predictor.get_output_names()))

    def run():
        for handle, array in inputs:
            handle.copy_from_cpu(array)
        predictor.run()
        return [handle.copy_to_cpu() for handle in outputs]

    return run


def _prepare(serving: Serving) -> Callable[[], list]:
    feed = dict(np.load(serving.feed))
    if serving.library == "oarlock":
        return _predicting(serving, feed)
    engine = import_on(serving.library, f".{serving.library}_engine")
    run = engine.serving(serving.model, serving.engine.partition("-")[2])
    return lambda: run(feed)


def main() -> None:
    serving = Serving(*sys.argv[1:])
    with replying() as reply:
        run = _prepare(serving)
        for _ in range(WARM_UP_STEPS):
            run()
        with contextlib.suppress(TimeoutError):  # a detector's small stages take minutes to repay compiling
            warming.warm(serving.library, run)
        reply({"results": list(map(sample, run()))})
        time_rounds(lambda _: run(), reply)


if __name__ == "__main__":
    main()
