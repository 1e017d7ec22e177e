"""Runs PaddleX's own Python models on the `paddle_dynamic` engine, and writes a digest of their results.

    dynamic_models.py FOLDER IMAGE REPORT NAME...

A model that the folder lacks is made first, with seeded weights. The larger ones are cut down.
"""

import importlib
import json
import sys
import zlib
from pathlib import Path

import folders
import numpy as np
from safetensors.numpy import save_file

LETTERS = {"head_out_channels": len(folders.CHARACTERS) + 2}
TOKENS = {"out_channels": len(folders.TABLE_TOKENS) + 2, "max_text_length": 12, "hidden_size": 32}
SHALLOW = {"stage_num_blocks": [1] * 4, "stage_numb_of_layers": [2] * 4}
LABELS = [f"label_{index}" for index in range(25)]
DETR = {
    "backbone_config": SHALLOW,
    "num_queries": 12,
    "decoder_layers": 2,
    "id2label": dict(enumerate(LABELS)),
}
READING_ORDER = {
    "class_thresholds": [0.5] * len(LABELS),
    "class_order": [index % 20 for index in range(len(LABELS))],
    "reading_order_config": {"num_hidden_layers": 2},
}
VISION = {
    "hidden_size": 48,
    "mlp_dim": 96,
    "num_hidden_layers": 2,
    "global_attn_indexes": [1],
    "image_size": 128,
    "window_size": 3,
}
DECODER = {"vocab_size": 100, "max_position_embeddings": 12, "decoder_layers": 2}
# A line of text is 48 pixels high, and must come out of the backbone three high.
LINE_BLOCKS = [
    [[3, 16, 32, 1, False]],
    [[3, 32, 64, 1, False]],
    [[3, 64, 128, [2, 1], False]],
    [[3, 128, 256, [1, 2], False]],
    [[5, 256, 512, [2, 1], True], [5, 512, 512, [2, 1], False]],
]

classes = folders.classification(["0", "90", "180", "270"])
lines, text = folders.text_detection(), folders.text_recognition()
boxes, table = folders.object_detection(LABELS, 160), folders.table_structure(128)
# For each name: PaddleX's package and class, the model's configuration, and the steps round it.
MODELS = {
    "PP-LCNet_x1_0_doc_ori": ("image_classification.PPLCNet", {"num_labels": 4}, classes),
    "PP-HGNetV2-B4": (
        "image_classification.HGNetV2ForImageClassification",
        {"num_labels": 4, **SHALLOW},
        classes,
    ),
    "UVDoc": ("image_unwarping.UVDocNet", {"upsample_size": [96, 64]}, {}),
    "PP-OCRv5_mobile_det": ("text_detection.PPOCRV5MobileDet", {}, lines),
    "PP-OCRv5_server_det": ("text_detection.PPOCRV5ServerDet", {"backbone_config": SHALLOW}, lines),
    "PP-OCRv6_small_det": ("text_detection.PPOCRV6SmallDet", {}, lines),
    "PP-OCRv6_medium_det": ("text_detection.PPOCRV6MediumDet", {}, lines),
    "PP-OCRv5_mobile_rec": (
        "text_recognition.PPOCRV5MobileRec",
        {**LETTERS, "backbone_config": {"block_configs": LINE_BLOCKS}},
        text,
    ),
    "PP-OCRv5_server_rec": ("text_recognition.PPOCRV5ServerRec", LETTERS, text),
    "PP-OCRv6_small_rec": ("text_recognition.PPOCRV6SmallRec", LETTERS, text),
    "PP-OCRv6_tiny_rec": ("text_recognition.PPOCRV6TinyRec", LETTERS, text),
    "PP-DocLayout_plus-L": ("object_detection.RTDETR", DETR, boxes),
    "PP-DocLayoutV2": ("object_detection.PPDocLayoutV2", DETR | READING_ORDER, boxes),
    "PP-DocLayoutV3": ("object_detection.PPDocLayoutV3", DETR, boxes),
    "SLANet_plus": ("table_structure_recognition.SLANet", TOKENS, table),
    "SLANeXt_wired": ("table_structure_recognition.SLANeXt", {**TOKENS, "vision_config": VISION}, table),
    "PP-FormulaNet_plus-L": (
        "formula_recognition.PPFormulaNet",
        {"vision_config": VISION, "text_config": DECODER},
        folders.formula(128),
    ),
}


def drawn(key, shape, stored_transposed):
    rng = np.random.default_rng(zlib.crc32(key.encode()))
    numbers = rng.standard_normal(shape, "float32")
    if len(shape) > 1:
        inputs = shape[0] if stored_transposed else np.prod(shape[1:])
        return numbers / np.float32(np.sqrt(inputs))
    if key.endswith("bias"):
        return numbers * 0.1
    return 0.7 + numbers * 0.05


def transposed_keys(model):
    try:
        return set(model.get_transpose_weight_keys() or ())
    except NotImplementedError:
        return set()


def save(model, weights, folder):
    transposed = transposed_keys(model)
    arrays = {key: (array.T if key in transposed else array).copy() for key, array in weights.items()}
    save_file(arrays, folder / "model.safetensors", {"format": "pt"})


def take_statistics(norm, inputs):
    """Without statistics that suit them, the results of a deep network would not depend on its input."""
    x = inputs[0].numpy()
    axes = (0, *range(2, x.ndim))
    norm._mean.set_value(x.mean(axes))
    norm._variance.set_value(x.var(axes) + 0.1 * x.var() + 1e-6)


def load(name, folder):
    from paddlex import create_model

    return create_model(name, str(folder), engine="paddle_dynamic")


def make(name, folder, image):
    path, configuration, steps = MODELS[name]
    package, class_name = path.split(".")
    kind = getattr(importlib.import_module(f"paddlex.inference.models.{package}.modeling"), class_name)
    folders.write(folder, name, steps)
    (folder / "config.json").write_text(json.dumps(configuration))
    model = kind(kind.config_class(**configuration))
    transposed = transposed_keys(model)
    shapes = {key: tensor.shape for key, tensor in model.get_hf_state_dict().items()}
    save(model, {key: drawn(key, shape, key in transposed) for key, shape in shapes.items()}, folder)

    predictor = load(name, folder)
    model = predictor.runner._model
    for layer in model.sublayers():
        if hasattr(layer, "_variance"):
            layer.register_forward_pre_hook(take_statistics)
    list(predictor.predict(image))
    save(model, {key: tensor.numpy() for key, tensor in model.get_hf_state_dict().items()}, folder)


def digest(array):
    picks = np.random.default_rng(0).permutation(array.size)[:32]
    return {"type": f"{array.dtype}{list(array.shape)}", "numbers": array.ravel()[np.sort(picks)].tolist()}


def results(name, folder, image):
    if not folder.exists():
        make(name, folder, image)
    predictor, digests = load(name, folder), []

    def note(model, inputs, outputs):
        digests.extend(digest(np.asarray(output)) for output in outputs)

    predictor.runner._model.register_forward_post_hook(note)
    list(predictor.predict(image))
    return digests


if __name__ == "__main__":
    root, image, report, *names = sys.argv[1:]
    Path(report).write_text(json.dumps({name: results(name, Path(root, name), image) for name in names}))
