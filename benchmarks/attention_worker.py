"""The process that attends: `python -m benchmarks.attention_worker LIBRARY DTYPE LENGTH SECONDS`."""

import sys
import time

import numpy as np

from .processes import import_on, peak_mib, replying

LAYERS, HEADS, KEY_HEADS, WIDTH = 4, 8, 2, 64


def paddle_step(paddle, dtype):
    def step(tokens, by_result):
        x = first = paddle.to_tensor(tokens, stop_gradient=False)
        x = x.astype(dtype)
        for _ in range(LAYERS):
            key, value = x[:, :, :KEY_HEADS], x[:, :, -KEY_HEADS:]
            x = x + paddle.nn.functional.scaled_dot_product_attention(x, key, value, is_causal=True)
        x = x.astype("float32")
        x.backward(paddle.to_tensor(by_result))
        return x.numpy(), first.grad.numpy()

    return step


def torch_step(torch, dtype):
    def step(tokens, by_result):
        first = torch.tensor(tokens, requires_grad=True)
        x = first.to(getattr(torch, dtype)).transpose(1, 2)
        for _ in range(LAYERS):
            key, value = x[:, :KEY_HEADS], x[:, -KEY_HEADS:]
            x = x + torch.nn.functional.scaled_dot_product_attention(
                x, key, value, is_causal=True, enable_gqa=True
            )
        x = x.transpose(1, 2).float()
        x.backward(torch.tensor(by_result))
        return x.detach().numpy().copy(), first.grad.numpy().copy()

    return step


def main() -> None:
    library, dtype, length, seconds = sys.argv[1:]
    with replying() as reply:
        make, module = (torch_step, "torch") if library == "torch" else (paddle_step, "paddle")
        step = make(import_on(library, module), dtype)
        operands = np.random.default_rng(0).standard_normal((2, 1, int(length), HEADS, WIDTH), np.float32)
        operands /= 4
        step(*operands[:, :, :2])  # so that what is imported on first use is not counted
        before, times = peak_mib(), []
        while len(times) < 3 or sum(times[1:]) < float(seconds):
            start = time.perf_counter()
            samples = [y.ravel()[::997].copy() for y in step(*operands)]
            times.append(time.perf_counter() - start)
        figures = {"first_ms": 1e3 * times[0], "ms": 1e3 * min(times[1:]), "added_mib": peak_mib() - before}
        reply(figures | {"results": [y.tolist() for y in samples]})


if __name__ == "__main__":
    main()
