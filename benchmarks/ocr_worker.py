"""The process that reads pages: `python -m benchmarks.ocr_worker ENGINE`.

Each line of its input is an image's path, and is answered by a line of JSON.
"""

import importlib
import json
import os
import sys
import time

import cv2

from .workloads import cores, peak_mib


def _pipeline(engine: str):
    if engine == "onnxruntime":
        return importlib.import_module("rapidocr_onnxruntime").RapidOCR(intra_op_num_threads=cores())
    if engine == "oarlock":
        importlib.import_module("oarlock").install()
    pipeline = importlib.import_module("rapidocr_paddle").RapidOCR(cpu_math_library_num_threads=cores())
    if (sys.modules["paddle"] is sys.modules.get("oarlock.paddle")) != (engine == "oarlock"):
        raise RuntimeError(f"this process times {engine}, but imported {sys.modules['paddle']}")
    return pipeline


def main() -> None:
    # Native libraries print on standard output, so the replies get a descriptor of their own.
    with os.fdopen(os.dup(1), "w", buffering=1) as replies:
        os.dup2(2, 1)
        pipeline = _pipeline(sys.argv[1])
        for path in sys.stdin:
            page = cv2.imread(path.rstrip("\n"))
            started = time.perf_counter()
            lines, _ = pipeline(page)
            seconds, texts = time.perf_counter() - started, [text for _, text, _ in lines or ()]
            print(json.dumps({"seconds": seconds, "texts": texts, "peak_mib": peak_mib()}), file=replies)


if __name__ == "__main__":
    main()
