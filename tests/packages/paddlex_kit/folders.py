"""The `inference.yml` that PaddleX wants beside each kind of model: the steps before and after it."""

import json
import string

CHARACTERS = list(string.ascii_lowercase)
TABLE_TOKENS = ["<tr>", "</tr>", "<td></td>"]
FORMULA_TOKENS = ["<s>", "<pad>", "</s>", "<unk>", *"xyz+-=^2"]
LAYOUT_LABELS = [
    "paragraph_title", "image", "text", "number", "abstract", "content", "figure_title", "formula", "table",
    "reference", "doc_title", "footnote", "header", "algorithm", "footer", "seal", "chart", "formula_number",
    "aside_text", "reference_content",
]  # fmt: skip

READ = {"DecodeImage": {"img_mode": "BGR", "channel_first": False}}
# Every network gets pixels from 0 to 1.
SCALE = {"NormalizeImage": {"mean": [0.0] * 3, "std": [1.0] * 3, "scale": 1 / 255}}
CHANNELS_FIRST = {"ToCHWImage": None}


def write(folder, name, settings):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "inference.yml").write_text(json.dumps({"Global": {"model_name": name}, **settings}))


def _steps(before, after):
    return {"PreProcess": {"transform_ops": before}, "PostProcess": after}


def classification(labels):
    before = [{"ResizeImage": {"size": [64, 64]}}, SCALE, CHANNELS_FIRST]
    return _steps(before, {"Topk": {"topk": 1, "label_list": labels}})


def text_detection(box_type="quad"):
    before = [READ, {"DetResizeForTest": None}, SCALE, CHANNELS_FIRST]
    return _steps(before, {"name": "DBPostProcess", "box_type": box_type})


def text_recognition():
    before = [READ, {"RecResizeImg": {"image_shape": [3, 48, 320]}}]
    return _steps(before, {"name": "CTCLabelDecode", "character_dict": CHARACTERS})


def object_detection(labels, side):
    before = [
        {"type": "Resize", "target_size": [side, side], "interp": 0},
        {"type": "NormalizeImage", "mean": [0.0] * 3, "std": [1.0] * 3},
        {"type": "Permute"},
    ]
    return {"Preprocess": before, "label_list": labels}


def table_structure(side):
    before = [
        READ,
        {"TableLabelEncode": {"merge_no_span_structure": True}},
        {"ResizeTableImage": {"max_len": side}},
        SCALE,
        {"PaddingTableImage": {"size": [side, side]}},
        CHANNELS_FIRST,
    ]
    return _steps(before, {"character_dict": TABLE_TOKENS})


def formula(side):
    from tokenizers import Tokenizer, models

    vocabulary = {token: index for index, token in enumerate(FORMULA_TOKENS)}
    tokenizer = Tokenizer(models.BPE(vocabulary, []))
    tokenizer.add_special_tokens(FORMULA_TOKENS[:4])
    before = [
        {"UniMERNetImgDecode": {"input_size": [side, side]}},
        {"UniMERNetTestTransform": None},
        {"LatexImageFormat": None},
    ]
    characters = {"fast_tokenizer_file": json.loads(tokenizer.to_str())}
    return _steps(before, {"name": "UniMERNetDecode", "character_dict": characters})
