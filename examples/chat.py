"""Chat with SmolLM2, through the unmodified PaddleFormers. The first run downloads 270 MB of weights.

This is an ordinary Paddle script. To run it on Oarlock: `oarlock run examples/chat.py [MESSAGE...]`.
"""

import argparse
import sys

import paddle
from huggingface_hub import snapshot_download
from paddleformers.transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
STATUSES = "The exit status is 0 on success, 1 if the model cannot be loaded, and 2 for wrong usage."


def answer(model, tokenizer, conversation, most_tokens):
    prompt = tokenizer.apply_chat_template(conversation, tokenize=False, add_generation_prompt=True)
    tokens = paddle.to_tensor([tokenizer(prompt)["input_ids"]])
    new_tokens, _ = model.generate(tokens, max_new_tokens=most_tokens, decode_strategy="greedy_search")
    return tokenizer.decode(new_tokens[0].tolist(), skip_special_tokens=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], epilog=STATUSES)
    parser.add_argument("messages", nargs="*", help="what you say; with none, each line of the input")
    parser.add_argument("--folder", help="a Hugging Face folder, in place of the download")
    parser.add_argument("--tokens", type=int, default=128, help="the longest answer")
    options = parser.parse_args()

    folder = options.folder or snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "*.safetensors"])
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype="float32")
    model.eval()

    conversation = []
    for message in options.messages or sys.stdin:
        conversation.append({"role": "user", "content": message.strip()})
        reply = answer(model, tokenizer, conversation, options.tokens)
        conversation.append({"role": "assistant", "content": reply})
        print(reply, flush=True)


if __name__ == "__main__":
    main()
