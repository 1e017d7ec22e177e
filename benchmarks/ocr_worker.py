"""The process that reads pages: `python -m benchmarks.ocr_worker ENGINE`.

Each line of its input is an image's path, and is answered by a line of JSON.
"""

import sys
import time

import cv2

from .processes import cores, import_on, peak_mib, replying


def _pipeline(engine: str):
    if engine == "onnxruntime":
        return import_on(engine, "rapidocr_onnxruntime").RapidOCR(intra_op_num_threads=cores())
    return import_on(engine, "rapidocr_paddle").RapidOCR(cpu_math_library_num_threads=cores())


def main() -> None:
    with replying() as reply:
        pipeline = _pipeline(sys.argv[1])
        for path in sys.stdin:
            page = cv2.imread(path.rstrip("\n"))
            started = time.perf_counter()
            lines, _ = pipeline(page)
            seconds, texts = time.perf_counter() - started, [text for _, text, _ in lines or ()]
            reply({"seconds": seconds, "texts": texts, "peak_mib": peak_mib()})


if __name__ == "__main__":
    main()
