"""One inference in ONNX Runtime."""

import functools
from collections.abc import Callable

import onnxruntime

from .processes import cores
from .workloads import Batches, Case, Step

VERSION = onnxruntime.__version__


def serving(model: str | bytes, manner: str) -> Callable[[dict], list]:
    """From an ONNX model's inputs to its outputs."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = cores()
    return functools.partial(onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"]).run, None)


def prepare(case: Case) -> Step:
    """Export the PyTorch model with fixed shapes, and return its step."""
    from .torch_engine import exported

    batches, run = Batches(case), serving(exported(case), case.manner)
    return lambda step: run({"x": batches.inputs(step)})[0]
