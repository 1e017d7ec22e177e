"""Runs one of PaddleX's vision-language models, and writes what it generated and the logits on the way.

    vision_language.py NAME FOLDER RESULTS [DTYPE]

If the folder is not there, it is made first: the published architecture, small, with seeded weights in
bfloat16 and a tokenizer of single characters. PaddleX chooses float32 on a CPU; another dtype loads
PaddleOCR-VL as PaddleX would on a GPU.
"""

import base64
import json
import string
import sys
import zlib
from pathlib import Path

import folders
import ml_dtypes
import numpy as np
import paddle
from paddlex import create_model
from paddlex.inference.models.doc_vlm import modeling
from safetensors.numpy import save_file

NEW_TOKENS = 12
MARKS = 6  # the tokens that are not text come first
IMAGE_SIZES = [(60, 170), (150, 90)]
DECODER = {
    "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "num_attention_heads": 4,
    "num_key_value_heads": 2,
}  # fmt: skip
ROTARY = {"rope_scaling": {"type": "default", "mrope_section": [2, 3, 3]}}


def write_json(path, contents):
    path.write_text(json.dumps(contents))


def paddleocr_vl(folder):
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    marks = ["<|IMAGE_START|>", "<|IMAGE_PLACEHOLDER|>", "<|IMAGE_END|>"]
    tokens = ["<unk>", "<s>", "</s>", *marks, "\N{LOWER ONE EIGHTH BLOCK}", *string.ascii_letters, *":."]
    pieces, kinds = ModelProto(), ModelProto.SentencePiece
    special = [kinds.UNKNOWN, kinds.CONTROL, kinds.CONTROL, *[kinds.USER_DEFINED] * len(marks)]
    for index, token in enumerate(tokens):
        pieces.pieces.add(piece=token, type=special[index] if index < len(special) else kinds.NORMAL)
    (folder / "tokenizer.model").write_bytes(pieces.SerializeToString())
    write_json(folder / "tokenizer_config.json", {"additional_special_tokens": marks, "pad_token": "<unk>"})
    prompt = f"User: {''.join(marks)}{{{{ messages[0].content[1].text }}}} Assistant: "
    (folder / "chat_template.jinja").write_text(prompt)
    write_json(folder / "preprocessor_config.json", {"min_pixels": 28 * 28 * 4})
    vision = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2}
    ids = {"vision_start_token_id": 3, "image_token_id": 4, "video_token_id": -1, "vocab_size": len(tokens)}
    configuration = DECODER | ROTARY | ids | {"head_dim": 16, "vision_config": vision}
    return modeling.PaddleOCRVLForConditionalGeneration, configuration


def docbee_tokens(folder):
    from paddlex.inference.models.common.tokenizer.qwen2_tokenizer import bytes_to_unicode

    marks = [
        f"<|{name}|>"
        for name in ["endoftext", "im_start", "im_end", "vision_start", "image_pad", "vision_end"]
    ]
    tokens = [*marks, *(bytes_to_unicode()[code] for code in range(128))]
    write_json(folder / "vocab.json", {token: index for index, token in enumerate(tokens)})
    (folder / "merges.txt").write_text("")
    write_json(folder / "tokenizer_config.json", {"additional_special_tokens": marks[1:]})
    ids = {"vision_start_token_id": 3, "image_token_id": 4, "video_token_id": -1, "vocab_size": len(tokens)}
    return ids | {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}


def docbee(folder):
    vision = {"depth": 2, "embed_dim": 32, "hidden_size": 64, "num_heads": 2}
    return modeling.PPDocBeeInference, DECODER | ROTARY | docbee_tokens(folder) | {"vision_config": vision}


def docbee2(folder):
    vision = {
        "depth": 16, "hidden_size": 32, "intermediate_size": 48, "out_hidden_size": 64, "num_heads": 2,
        "fullatt_block_indexes": [7, 15],
    }  # fmt: skip
    return modeling.PPDocBee2Inference, DECODER | ROTARY | docbee_tokens(folder) | {"vision_config": vision}


def chart(folder):
    from paddlex.inference.models.common.tokenizer.qwen_tokenizer import SPECIAL_TOKENS

    ranks = [f"{base64.b64encode(bytes([code])).decode()} {code}" for code in range(256)]
    (folder / "qwen.tiktoken").write_text("\n".join(ranks))
    first = len(ranks) + len(SPECIAL_TOKENS)
    write_json(folder / "added_tokens.json", {"<img>": first, "</img>": first + 1, "<imgpad>": first + 2})
    vision = {
        "hidden_size": 16, "output_channels": 16, "mlp_dim": 32, "num_hidden_layers": 2,
        "num_attention_heads": 1, "global_attn_indexes": [1],
    }  # fmt: skip
    return modeling.PPChart2TableInference, {
        "vision_config": vision, "text_config": DECODER | {"vocab_size": first + 3},
        "image_token_index": first + 2, "tie_word_embeddings": True,
    }  # fmt: skip


# Each writes a tokenizer, and gives the model's class and configuration.
MODELS = {
    "PaddleOCR-VL-1.6-0.9B": paddleocr_vl,
    "PP-DocBee-2B": docbee,
    "PP-DocBee2-3B": docbee2,
    "PP-Chart2Table": chart,
}


def drawn(key, shape):
    numbers = np.random.default_rng(zlib.crc32(key.encode())).standard_normal(shape, "float32")
    if key == "lm_head.weight":
        numbers[:, :MARKS] = 0  # so that the text goes on, and has no place for an image
    if key == "model.embed_tokens.weight":
        return numbers
    if len(shape) > 1:
        inputs = shape[0] if len(shape) == 2 else np.prod(shape[1:])
        # With even attention, the text would be one letter, whatever the image.
        return numbers * np.float32((2 if "q_proj" in key else 1) / np.sqrt(inputs))
    return numbers * 0.1 + key.endswith("weight")


def save_weights(kind, configuration, folder):
    write_json(folder / "config.json", configuration)
    model = kind(kind.config_class.from_pretrained(str(folder)))
    if kind in (modeling.PPDocBeeInference, modeling.PPDocBee2Inference):
        weights = {key: drawn(key, tensor.shape) for key, tensor in model.state_dict().items()}
        paddle.save(
            {key: paddle.to_tensor(x) for key, x in weights.items()}, str(folder / "model_state.pdparams")
        )
        return
    transposed = set(model.get_transpose_weight_keys())
    weights = {key: drawn(key, tensor.shape) for key, tensor in model.get_hf_state_dict().items()}
    stored = {
        key: (x.T if key in transposed else x).astype(ml_dtypes.bfloat16, "C") for key, x in weights.items()
    }
    save_file(stored, folder / "model.safetensors", {"format": "pt"})


def make(name, folder, ends=(2,)):
    """Any of the tokens `ends` finishes a text."""
    folders.write(folder, name, {})
    write_json(
        folder / "generation_config.json", {"eos_token_id": [*ends], "pad_token_id": 0, "use_cache": True}
    )
    save_weights(*MODELS[name](folder), folder)


def generated(predictor):
    """For each image: the text, and every step's chosen token and first logits."""
    steps, results = [], []
    head = predictor.infer.lm_head
    head.register_forward_post_hook(
        lambda layer, inputs, logits: steps.append(logits[0, -1].astype("float32").numpy())
    )
    for size in IMAGE_SIZES:
        image = np.random.default_rng(size).integers(0, 256, (*size, 3), "uint8")
        (result,) = predictor.predict({"image": image, "query": "OCR:"}, max_new_tokens=NEW_TOKENS)
        logits = np.stack(steps)
        results.append(
            {
                "text": result["result"],
                "tokens": logits.argmax(1).tolist(),
                "logits": logits[:, MARKS : MARKS + 4].tolist(),
            }
        )
        steps.clear()
    return results


def main(name, folder, results, dtype=None):
    if not folder.exists():
        make(name, folder)
    predictor = create_model(name, str(folder))._predictor
    if dtype:
        predictor.infer = type(predictor.infer).from_pretrained(folder, dtype=dtype, convert_from_hf=True)
    write_json(results, generated(predictor))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), *sys.argv[4:])
