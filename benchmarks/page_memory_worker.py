"""The process that detects: `python -m benchmarks.page_memory_worker LIBRARY FOLDER DPI PAGES GIB`."""

import resource
import sys
from pathlib import Path

import numpy as np

from .processes import import_on, peak_mib, replying

_A4_INCHES = 11.69, 8.27
_MULTIPLE = 32  # detectors halve a page five times


def main() -> None:
    library, folder = sys.argv[1:3]
    dpi, pages, gib = map(int, sys.argv[3:])
    resource.setrlimit(resource.RLIMIT_AS, (gib << 30, gib << 30))
    sides = [round(inches * dpi / _MULTIPLE) * _MULTIPLE for inches in _A4_INCHES]
    with replying() as reply:
        inference = import_on(library, "paddle.inference")
        graph = next(name for name in ("json", "pdmodel") if (Path(folder) / f"inference.{name}").exists())
        config = inference.Config(f"{folder}/inference.{graph}", f"{folder}/inference.pdiparams")
        config.disable_mkldnn()  # with it, Paddle 3.3.1 cannot run the newer detectors
        config.enable_memory_optim()
        predictor = inference.create_predictor(config)
        page = np.random.default_rng(0).standard_normal((1, 3, *sides), np.float32)
        for _ in range(pages):
            predictor.get_input_handle(predictor.get_input_names()[0]).copy_from_cpu(page)
            predictor.run()
            scores = predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()
        reply({"results": scores.ravel()[::997].tolist(), "peak_mib": peak_mib()})


if __name__ == "__main__":
    main()
