"""Measure the perplexity of SmolLM2-135M-Instruct on Oarlock, with its weights in each dtype."""

import argparse
import math
import re
import sys
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics

import ml_dtypes  # noqa: F401  (it teaches NumPy the file's bfloat16)
import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from . import language_model, markdown
from .processes import import_on

_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_WINDOW = 512
# The decoder's names for its parts, and the file's.
_NAMES = {
    "embedding": "embed_tokens", "blocks": "layers", "attention": "self_attn", "query": "q_proj",
    "key": "k_proj", "value": "v_proj", "out": "o_proj", "gate": "mlp.gate_proj", "up": "mlp.up_proj",
    "down": "mlp.down_proj", "before_attention": "input_layernorm", "before_gate": "post_attention_layernorm",
}  # fmt: skip


def _parse_arguments() -> argparse.Namespace:
    statuses = "The exit status is 0, or 2 for wrong usage."
    parser = argparse.ArgumentParser("python -m benchmarks.perplexity", description=__doc__, epilog=statuses)
    dtypes = language_model.DTYPES
    parser.add_argument("--dtypes", nargs="+", choices=dtypes, default=dtypes, help="(default: all)")
    parser.add_argument("--text", type=Path, help="a file in UTF-8 (default: Python's language reference)")
    parser.add_argument("--tokens", type=int, default=4096, help="how many to read (default: 4096)")
    arguments = parser.parse_args()
    if arguments.text and not arguments.text.is_file():
        parser.error(f"--text: no such file: {arguments.text}")
    return arguments


def _weights(path: str) -> Callable[[str, object], NDArray[np.float32]]:
    stored = load_file(path)

    def weight(name: str, shape: object) -> NDArray[np.float32]:
        key = "model." + re.sub(r"\w+", lambda part: _NAMES.get(part[0], part[0]), name)
        return (stored[key].T if "_proj" in key else stored[key]).astype(np.float32, order="C")

    return weight


def _perplexity(model: Callable, windows: list[NDArray[np.int64]]) -> float:
    import paddle

    total = 0.0
    for window in windows:
        ids = paddle.to_tensor(window[None])
        with paddle.no_grad():
            logits = model(ids[:, :-1], {}, slice(None)).astype("float32")
            total += float(paddle.nn.functional.cross_entropy(logits[0], ids[0, 1:], reduction="sum"))
    return math.exp(total / sum(len(window) - 1 for window in windows))


def main() -> int:
    arguments = _parse_arguments()
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    text = arguments.text.read_text("utf-8") if arguments.text else "\n".join(topics.values())
    tokenizer = Tokenizer.from_file(hf_hub_download(_MODEL, "tokenizer.json")).compile()
    ids = np.array(tokenizer.encode(text).ids[: arguments.tokens], np.int64)
    windows = [ids[start : start + _WINDOW] for start in range(0, len(ids) - 1, _WINDOW)]
    if not windows:
        print("there must be at least two tokens", file=sys.stderr)
        return 2
    decoder = import_on("oarlock", ".paddle_decoder")
    weights, rows = _weights(hf_hub_download(_MODEL, "model.safetensors")), []
    for dtype in dict.fromkeys(arguments.dtypes):
        print(f"scoring {dtype}", file=sys.stderr)
        model = decoder.build(dtype, language_model.LAYERS, _WINDOW, weights)
        megabytes = language_model.token_bytes(dtype, language_model.LAYERS) / 1e6
        rows.append([dtype, megabytes, f"{_perplexity(model, windows):.3f}"])
    print(markdown.table(["Weights", "Matrices, MB", f"Perplexity over {len(ids):,} tokens"], rows))
    return 0


if __name__ == "__main__":
    sys.exit(main())
