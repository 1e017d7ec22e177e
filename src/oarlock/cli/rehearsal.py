"""One request of `oarlock compile`, in a process that does what a server would do first."""

import os
import signal
import sys
from pathlib import Path
from typing import NamedTuple

Shapes = tuple[tuple[int, ...], ...]


class Case(NamedTuple):
    files: tuple[str, str]
    shapes: Shapes
    threads: int


def rehearse(case: Case, cache_dir: Path) -> bool:
    """Runs a predictor on ones. Says whether the model is one graph, which other data would run too."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # the parent reports Ctrl-C
    os.environ.update(
        OARLOCK_DEVICE="cpu",
        OARLOCK_COMPILE="always",
        OARLOCK_CACHE_DIR=str(cache_dir),
        OARLOCK_CACHE_MB=str(sys.maxsize >> 20),  # so that no model pushes out another
        OARLOCK_NUM_THREADS=str(case.threads),
    )
    import numpy as np

    from oarlock.paddle import inference

    predictor = inference.create_predictor(inference.Config(*case.files))
    for declared, shape in zip(predictor._model.inputs, case.shapes):
        predictor.get_input_handle(declared.name).copy_from_cpu(np.ones(shape, declared.dtype.numpy))
    predictor.run()
    for name in predictor.get_output_names():
        predictor.get_output_handle(name).copy_to_cpu()
    return predictor._function.ignores_data
