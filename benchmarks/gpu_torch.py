"""A workload on a GPU in PyTorch, with channels last, cuDNN's search and fused AdamW: eager, or compiled."""

import torch
import torch.nn.functional as F

from .gpu_workloads import LEARNING_RATE, LONGEST, TRAINED_LAYERS, Step, Workload
from .language_model import LAYERS
from .torch_decoder import build
from .torch_engine import load_model
from .workloads import WEIGHT_DECAY


def read(x):
    return x.detach().float().cpu().numpy()


def peak_bytes() -> int:
    return torch.cuda.max_memory_allocated() if torch.cuda.is_available() else 0


def _llama(dtype: str, layers: int, positions: int, device: str):
    model = build(dtype, layers, positions).to(device)
    model.head, model.turns = model.embedding.weight, [x.to(device) for x in model.turns]
    return model


def _decoding(workload: Workload, device: str) -> Step:
    model, cache = _llama("bfloat16", LAYERS, LONGEST, device), {}

    @torch.inference_mode()
    def decode(step):
        if (ids := workload.tokens(step)).size > 1:
            cache.clear()
        return model(torch.from_numpy(ids).to(device), cache)

    return decode


def prepare(workload: Workload, device: str, manner: str) -> Step:
    device = "cuda" if device == "gpu" else "cpu"
    if workload.mode == "decode":
        return _decoding(workload, device)
    if workload.model == "llama":
        model = _llama("float32", TRAINED_LAYERS, workload.shapes[0][1], device)
    else:
        model = load_model(workload.model).to(device, memory_format=torch.channels_last)

    def moved(array):
        x = torch.from_numpy(array).to(device)
        return x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x

    batches = workload.batches()
    if workload.mode == "infer":
        model.eval()
        return torch.inference_mode()(lambda step: model(moved(batches[step % len(batches)][0])))
    model.train()
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.rnn.fp32_precision = "ieee"  # as the other engine's products are
    batches = [[*map(moved, batch)] for batch in batches]
    optimizer = torch.optim.AdamW(model.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)

    def loss_of(x, labels):
        with torch.autocast(device, torch.bfloat16, workload.bfloat16):
            logits = model(x, {}, slice(None)) if workload.model == "llama" else model(x)
        return F.cross_entropy(logits.float().flatten(0, -2), labels.flatten())

    if manner == "compile":
        loss_of = torch.compile(loss_of, dynamic=False)

    def train(step):
        loss = loss_of(*batches[step % len(batches)])
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss

    return train
