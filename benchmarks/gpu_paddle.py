"""A workload on a GPU, in Paddle's eager API."""

import paddle
import paddle.nn.functional as F

from .gpu_workloads import LEARNING_RATE, LONGEST, TRAINED_LAYERS, Step, Workload
from .language_model import LAYERS
from .paddle_decoder import build
from .paddle_models import MODELS
from .workloads import WEIGHT_DECAY, weights


def read(x):
    return x.astype("float32").numpy()


def peak_bytes() -> int:
    return paddle.device.max_memory_allocated() if paddle.is_compiled_with_cuda() else 0


def _decoding(workload: Workload, device: str) -> Step:
    model, cache = build("bfloat16", LAYERS, LONGEST, device=device), {}

    @paddle.no_grad()
    def decode(step):
        if (ids := workload.tokens(step)).size > 1:
            cache.clear()
        return model(paddle.to_tensor(ids), cache)

    return decode


def prepare(workload: Workload, device: str, manner: str) -> Step:
    paddle.set_device(device)
    if workload.mode == "decode":
        return _decoding(workload, device)
    if workload.model == "llama":
        model = build("float32", TRAINED_LAYERS, workload.shapes[0][1], device=device)
    else:
        model = MODELS[workload.model]()
        model.set_state_dict(weights(model.state_dict()))
    batches = workload.batches()
    if workload.mode == "infer":
        model.eval()
        return paddle.no_grad()(lambda step: model(paddle.to_tensor(batches[step % len(batches)][0])))
    model.train()
    batches = [[*map(paddle.to_tensor, batch)] for batch in batches]
    optimizer = paddle.optimizer.AdamW(
        LEARNING_RATE, parameters=model.parameters(), weight_decay=WEIGHT_DECAY
    )

    def loss_of(x, labels):
        with paddle.amp.auto_cast(workload.bfloat16, dtype="bfloat16"):
            logits = model(x, {}, slice(None)) if workload.model == "llama" else model(x)
        return F.cross_entropy(logits.astype("float32").flatten(0, -2), labels.flatten())

    def train(step):
        loss = loss_of(*batches[step % len(batches)])
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    return train
