"""PaddleOCR and PaddleX, unmodified and without a launcher, give what they gave on the real Paddle."""

import importlib.util
import json
import sys

import pytest
from PIL import Image, ImageDraw, ImageFont

from .harness import HERE, KIT, NEEDS_PADDLEX, assert_alike, recorded, run, saved_results

pytestmark = NEEDS_PADDLEX


@pytest.fixture(scope="module")
def stand_ins(home):
    run(home, home, ["python", KIT / "stand_ins.py", "official_models"])
    return {folder.name for folder in (home / "official_models").iterdir()}


FROM_PYTHON = """
import paddleocr, paddlex
for result in {}.predict("../page.png"):
    result.save_to_json("out")
"""
EVERY_STAGE = ["use_doc_orientation_classify", "use_doc_unwarping", "use_seal_recognition"]
PAGE = ["--input", "../page.png", "--save_path", "out"]
WAYS = {
    "ocr": {
        "paddleocr_command": ["paddleocr", "ocr", *PAGE],
        "paddlex_command": ["paddlex", "--pipeline", "OCR", *PAGE],
        "paddleocr_class": ["python", "-c", FROM_PYTHON.format("paddleocr.PaddleOCR()")],
        "paddlex_function": ["python", "-c", FROM_PYTHON.format("paddlex.create_pipeline('OCR')")],
    },
    "structure": {
        "paddleocr_command": ["paddleocr", "pp_structurev3", *PAGE],
        "paddlex_function": ["python", "-c", FROM_PYTHON.format("paddlex.create_pipeline('PP-StructureV3')")],
    },
    # Only this command has a detector find the cells of wireless tables too.
    "structure_with_detected_cells": {
        "paddlex_command": ["paddlex", "--pipeline", "PP-StructureV3", *PAGE],
    },
    "structure_with_every_stage": {
        "paddleocr_command": ["paddleocr", "pp_structurev3", *PAGE, *(f"--{s}=True" for s in EVERY_STAGE)],
        "paddleocr_class": [
            "python",
            "-c",
            FROM_PYTHON.format(f"paddleocr.PPStructureV3(**{dict.fromkeys(EVERY_STAGE, True)})"),
        ],
    },
}


@pytest.mark.parametrize(("pipeline", "way"), [(name, way) for name, ways in WAYS.items() for way in ways])
def test_a_pipeline_gives_paddles_results(home, stand_ins, pipeline, way):
    def results_on(python):
        folder = home / f"{pipeline}-{way}-{'ours' if python == sys.executable else 'real'}"
        run(home, folder, WAYS[pipeline][way], python)
        return saved_results(folder)

    assert_alike(results_on(sys.executable), recorded(pipeline, results_on))


COUNTING = f"""
import pathlib, paddleocr
from paddlex.inference.models.runners import PaddleStaticRunner

names, call = set(), PaddleStaticRunner.__call__
PaddleStaticRunner.__call__ = lambda self, x: names.add(self.model_dir.name) or call(self, x)
paddleocr.PaddleOCR().predict("page.png")
paddleocr.PPStructureV3(**{dict.fromkeys(EVERY_STAGE, True)}).predict("page.png")
pathlib.Path("reached.txt").write_text(" ".join(names))
"""


def test_the_page_reaches_every_model(home, stand_ins):
    run(home, home, ["python", "-c", COUNTING])
    # From Python, the cells of a wireless table come from its structure model.
    assert set((home / "reached.txt").read_text().split()) == stand_ins - {
        "RT-DETR-L_wireless_table_cell_det"
    }


DYNAMIC_MODELS = {
    "classification": ["PP-LCNet_x1_0_doc_ori", "PP-HGNetV2-B4"],
    "unwarping": ["UVDoc"],
    "detection": ["PP-OCRv5_mobile_det", "PP-OCRv5_server_det", "PP-OCRv6_small_det", "PP-OCRv6_medium_det"],
    "recognition": ["PP-OCRv5_mobile_rec", "PP-OCRv5_server_rec", "PP-OCRv6_small_rec", "PP-OCRv6_tiny_rec"],
    "layout": ["PP-DocLayout_plus-L", "PP-DocLayoutV2", "PP-DocLayoutV3"],
    "tables": ["SLANet_plus", "SLANeXt_wired"],
    "formulas": ["PP-FormulaNet_plus-L"],
}


@pytest.mark.parametrize("kind", DYNAMIC_MODELS)
def test_the_dynamic_engine_gives_paddles_results(home, kind):
    def results_on(python):
        program = ["python", KIT / "dynamic_models.py", "dynamic", "small.png", f"{kind}.json"]
        run(home, home, [*program, *DYNAMIC_MODELS[kind]], python)
        return json.loads((home / f"{kind}.json").read_text())

    assert_alike(results_on(sys.executable), recorded(f"dynamic_{kind}", results_on))


def test_the_command_reads_text_with_the_published_weights(home):
    if not importlib.util.find_spec("rapidocr_paddle"):
        pytest.skip('needs the "ocr" extra')
    folder, lines = home / "published", ["Harbour", "Lighthouse", "1234.50"]
    run(home, folder, ["python", HERE.parents[1] / "examples" / "paddleocr_folders.py", "."])
    image = Image.new("RGB", (640, 320), "white")
    for index, line in enumerate(lines):
        ImageDraw.Draw(image).text((40, 40 + 90 * index), line, "black", ImageFont.load_default(40))
    image.save(folder / "page.png")
    models = """--text_detection_model_name PP-OCRv4_mobile_det --text_detection_model_dir det
        --text_recognition_model_name PP-OCRv4_mobile_rec --text_recognition_model_dir rec
        --use_doc_orientation_classify False --use_doc_unwarping False --use_textline_orientation False"""
    run(home, folder, ["paddleocr", "ocr", "-i", "page.png", "--save_path", "out", *models.split()])
    results = saved_results(folder)
    assert results["rec_texts"] == lines and min(results["rec_scores"]) > 0.9
