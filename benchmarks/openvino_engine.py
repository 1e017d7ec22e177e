"""One inference in OpenVINO, held to float32 or at its default precision."""

import importlib.util
from collections.abc import Callable

from .processes import cores
from .workloads import Batches, Case, Step

if importlib.util.find_spec("openvino_telemetry"):
    raise RuntimeError("OpenVINO would report its use; run `pip uninstall openvino-telemetry` first")

import openvino

VERSION = openvino.__version__.partition("-")[0]


def serving(model: str | bytes, manner: str) -> Callable[[dict], list]:
    """From an ONNX model's inputs to its outputs."""
    core = openvino.Core()
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": cores()}
    if manner != "default":
        settings["INFERENCE_PRECISION_HINT"] = "f32"
    request = core.compile_model(core.read_model(model), "CPU", settings).create_infer_request()
    return lambda feed: request.infer(feed, share_inputs=True).to_tuple()


def prepare(case: Case) -> Step:
    """Export the PyTorch model with fixed shapes, and return its step."""
    from .torch_engine import exported

    batches, run = Batches(case), serving(exported(case), case.manner)
    return lambda step: run({"x": batches.inputs(step)})[0]
