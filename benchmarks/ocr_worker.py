"""The process that reads pages: `python -m benchmarks.ocr_worker ENGINE`.

Each line of its input is JSON, and so is the answer: an image's path, or a list of those to warm up on.
"""

import json
import sys
import time

import cv2

from . import warming
from .processes import cores, import_on, peak_mib, replying


def _pipeline(engine: str):
    if engine == "onnxruntime":
        return import_on(engine, "rapidocr_onnxruntime").RapidOCR(intra_op_num_threads=cores())
    library, _, manner = engine.partition("-")
    if manner == "bfloat16":  # RapidOCR has no such option
        inference = import_on(library, "paddle.inference")
        create = inference.create_predictor
        inference.create_predictor = lambda config: create(config.enable_mkldnn_bfloat16() or config)
    return import_on(library, "rapidocr_paddle").RapidOCR(cpu_math_library_num_threads=cores())


def _read(pipeline, path: str) -> dict:
    page = cv2.imread(path)
    started = time.perf_counter()
    lines, _ = pipeline(page)
    seconds, texts = time.perf_counter() - started, [text for _, text, _ in lines or ()]
    return {"seconds": seconds, "texts": texts, "peak_mib": peak_mib()}


def _warm_up(engine: str, pipeline, paths: list[str]) -> dict:
    def read_all() -> None:
        for path in paths:
            _read(pipeline, path)

    started = time.perf_counter()
    read_all()
    warming.warm(engine.partition("-")[0], read_all)
    return {"seconds": time.perf_counter() - started}


def main() -> None:
    engine = sys.argv[1]
    with replying() as reply:
        pipeline = _pipeline(engine)
        for request in map(json.loads, sys.stdin):
            reply(
                _read(pipeline, request) if isinstance(request, str) else _warm_up(engine, pipeline, request)
            )


if __name__ == "__main__":
    main()
