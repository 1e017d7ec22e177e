"""Programs that are built first and run later, from the same functions and layers as eager code."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._tensor import Tensor as Variable
from oarlock.paddle.nn._param_attr import create_parameter
from oarlock.paddle.static import nn
from oarlock.paddle.static._backward import append_backward, gradients
from oarlock.paddle.static._executor import BuildStrategy, CompiledProgram, Executor
from oarlock.paddle.static._operations import device_guard
from oarlock.paddle.static._places import cpu_places, cuda_places, xpu_places
from oarlock.paddle.static._program import (
    Program,
    create_global_var,
    data,
    default_main_program,
    default_startup_program,
    name_scope,
    program_guard,
)
from oarlock.paddle.static._scope import Scope, global_scope, scope_guard
from oarlock.paddle.static.input import InputSpec
from oarlock.paddle.static.io import (
    load,
    load_inference_model,
    load_program_state,
    save,
    save_inference_model,
    set_program_state,
)
from oarlock.paddle.tensor._printing import Print

_ON_FIRST_USE = {
    "ExponentialMovingAverage": "static._averaging",
    "WeightNormParamAttr": "static._parameters",
    "accuracy": "metric.metrics",
    "auc": "static._auc",
    "py_func": "static.nn._callbacks",
    "deserialize_persistables": "static._serializing",
    "deserialize_program": "static._serializing",
    "load_from_file": "static._serializing",
    "normalize_program": "static._serializing",
    "save_to_file": "static._serializing",
    "serialize_persistables": "static._serializing",
    "serialize_program": "static._serializing",
    "IpuCompiledProgram": "_ipu._compiled",
    "IpuStrategy": "_ipu._strategy",
    "ipu_shard_guard": "_ipu._sharding",
    "set_ipu_shard": "_ipu._sharding",
}

__all__ = [
    "BuildStrategy", "CompiledProgram", "Executor", "InputSpec", "Print", "Program", "Scope", "Variable",
    "append_backward", "cpu_places", "create_global_var", "create_parameter", "cuda_places", "data",
    "default_main_program", "default_startup_program", "device_guard", "global_scope", "gradients", "load",
    "load_inference_model", "load_program_state", "name_scope", "nn", "program_guard", "save",
    "save_inference_model", "scope_guard", "set_program_state", "xpu_places", *_ON_FIRST_USE,
]  # fmt: skip

__getattr__ = attribute_reader(__name__, **_ON_FIRST_USE)
