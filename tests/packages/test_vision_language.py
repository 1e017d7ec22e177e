"""PaddleX's vision-language models, small and with seeded weights, write what they do on the real Paddle."""

import json
import sys

import numpy as np
import pytest

from .harness import KIT, NEEDS_PADDLEX, assert_alike, recorded, run, saved_results

pytestmark = NEEDS_PADDLEX

VL = "PaddleOCR-VL-1.6-0.9B"


def generated(home, name, python=sys.executable, *dtype):
    run(home, home, ["python", KIT / "vision_language.py", name, name, "generated.json", *dtype], python)
    return json.loads((home / "generated.json").read_text())


def paddles(home, name):
    return recorded(f"generated_{name}", lambda python: generated(home, name, python))


# PP-DocBee attends in bfloat16 wherever `flash_attention` runs, and on Paddle's CPU that does not.
@pytest.mark.parametrize(
    ("name", "tolerance"),
    [(VL, 1e-4), ("PP-Chart2Table", 1e-4), ("PP-DocBee2-3B", 1e-4), ("PP-DocBee-2B", 0.02)],
)
def test_a_model_writes_paddles_text(home, name, tolerance):
    for found, wanted in zip(generated(home, name), paddles(home, name), strict=True):
        assert (found["text"], found["tokens"]) == (wanted["text"], wanted["tokens"])
        np.testing.assert_allclose(found["logits"], wanted["logits"], atol=tolerance)


def test_bfloat16_stays_near_paddles_float32(home):
    """Paddle cannot run it on a CPU. After a near tie the texts may part, and their logits with them."""
    errors = []
    for found, wanted in zip(generated(home, VL, sys.executable, "bfloat16"), paddles(home, VL), strict=True):
        for step, token in enumerate(found["tokens"]):
            errors.append(np.abs(np.subtract(found["logits"][step], wanted["logits"][step])).max())
            if token != wanted["tokens"][step]:
                break
    assert len(errors) >= 12 and 1e-3 < max(errors) < 0.1


PIPELINE_MODELS = f"""
import pathlib, sys
sys.path.append({str(KIT)!r})
import folders, paddle, stand_ins, vision_language

network, inputs, settings = stand_ins.models()["PP-DocLayout_plus-L"]
folders.write(pathlib.Path("PP-DocLayoutV3"), "PP-DocLayoutV3", settings)
paddle.jit.save(network, "PP-DocLayoutV3/inference", inputs)
vision_language.make({VL!r}, pathlib.Path("PaddleOCR-VL-1.6"), ends=[21, 28, 33])
"""
FROM_PYTHON = """
import paddleocr, paddlex
for result in {}.predict("../page.png"):
    result.save_to_json("out")
"""
PAGE = ["--input", "../page.png", "--save_path", "out"]
WAYS = {
    "paddleocr_command": ["paddleocr", "doc_parser", *PAGE],
    "paddlex_command": ["paddlex", "--pipeline", "PaddleOCR-VL-1.6", *PAGE],
    "paddleocr_class": ["python", "-c", FROM_PYTHON.format("paddleocr.PaddleOCRVL()")],
}


@pytest.fixture(scope="module")
def pipeline_models(home):
    run(home, home / "official_models", ["python", "-c", PIPELINE_MODELS])


@pytest.mark.parametrize("way", WAYS)
def test_the_pipeline_gives_paddles_results(home, pipeline_models, way):
    def results_on(python):
        folder = home / f"{way}-{'ours' if python == sys.executable else 'real'}"
        run(home, folder, WAYS[way], python)
        return saved_results(folder)

    found = results_on(sys.executable)
    assert len({block["block_content"] for block in found["parsing_res_list"]}) > 3
    assert_alike(found, recorded("vision_language", results_on))
