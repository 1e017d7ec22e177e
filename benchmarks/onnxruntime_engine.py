"""One inference in ONNX Runtime, on the PyTorch model exported with fixed shapes."""

import io

import onnxruntime
import torch

from .torch_engine import load_model
from .workloads import Batches, Case, Step, cores

VERSION = onnxruntime.__version__


def prepare(case: Case) -> Step:
    """Export the model and return its step."""
    batches = Batches(case)
    exported = io.BytesIO()
    example = (torch.from_numpy(batches.inputs(0)),)
    torch.onnx.export(load_model(case.model).eval(), example, exported, input_names=["x"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = cores()
    session = onnxruntime.InferenceSession(exported.getvalue(), options, ["CPUExecutionProvider"])
    return lambda step: session.run(None, {"x": batches.inputs(step)})[0]
