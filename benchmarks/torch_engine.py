"""One step in PyTorch, with its fused AdamW: as written, on channels-last images, compiled or autocast."""

import io

import numpy as np
import torch
import torch.nn.functional as F

from .processes import cores
from .torch_models import MODELS
from .workloads import WEIGHT_DECAY, Batches, Case, Step, learning_rate, weight

VERSION = torch.__version__


def _shared_weight(name, shape):
    """The value that the Paddle model holds, under PyTorch's name and in its layout."""
    if "in_proj_" in name:
        third = (shape[0] // 3, *shape[1:])
        return np.concatenate([_shared_weight(name.replace("in_proj_", f"{p}_proj."), third) for p in "qkv"])
    if len(shape) == 2 and name.endswith("weight"):  # not a recurrent one
        return weight(name, shape[::-1]).T
    return weight(name.replace("running_mean", "_mean").replace("running_var", "_variance"), shape)


def load_model(name: str) -> torch.nn.Module:
    """Build a model with the weights that all engines share."""
    model = MODELS[name]()
    for key, value in model.state_dict().items():
        if value.is_floating_point():
            value.copy_(torch.from_numpy(_shared_weight(key, tuple(value.shape))))
    return model


def exported(case: Case) -> bytes:
    """The model as an ONNX file with fixed shapes."""
    file, example = io.BytesIO(), (torch.zeros(case.shape),)
    torch.onnx.export(load_model(case.model).eval(), example, file, input_names=["x"], dynamo=False)
    return file.getvalue()


def prepare(case: Case) -> Step:
    """Build the model and return its step."""
    torch.set_num_threads(cores())
    model = load_model(case.model).train(case.mode != "infer")
    batches = Batches(case)
    layout = torch.channels_last if case.manner and len(case.shape) == 4 else torch.contiguous_format
    model = model.to(memory_format=layout)
    if case.manner == "compile":
        model = torch.compile(model, dynamic=False, options={"freezing": case.mode == "infer"})

    def forward(step):
        x = torch.from_numpy(batches.inputs(step)).contiguous(memory_format=layout)
        if case.manner != "bfloat16":
            return model(x)
        with torch.autocast("cpu", torch.bfloat16):
            return model(x).float()

    def infer(step):
        with torch.inference_mode():
            return forward(step).numpy()

    if case.mode == "infer":
        return infer

    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=WEIGHT_DECAY, fused=True)

    def train(step):
        optimizer.param_groups[0]["lr"] = learning_rate(step)
        loss = F.cross_entropy(forward(step), torch.from_numpy(batches.labels(step)))
        if case.mode == "train-read":
            loss.item()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    return train
