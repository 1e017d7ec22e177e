"""Paddle's public API. Submodules that are not imported here load on first use."""

from math import e, inf, nan, pi

from oarlock.graph.dtypes import (
    DType as dtype,
    bfloat16,
    bool_ as bool,
    complex64,
    complex128,
    float8_e4m3fn,
    float8_e5m2,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
)
from oarlock.paddle import autograd, device, tensor
from oarlock.paddle._core.dtypes import (
    PYTORCH_NAMES as _PYTORCH_DTYPES,
    finfo,
    get_default_dtype,
    iinfo,
    set_default_dtype,
)
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._core.publish import FUNCTIONS as _FUNCTIONS
from oarlock.paddle._place import (
    CPUPlace,
    CUDAPinnedPlace,
    CUDAPlace,
    CustomPlace,
    IPUPlace,
    XPUPinnedPlace,
    XPUPlace,
)
from oarlock.paddle._tensor import Size, Tensor
from oarlock.paddle.autograd import enable_grad, grad, is_grad_enabled, no_grad, set_grad_enabled
from oarlock.paddle.device import (
    device_guard,
    get_cudnn_version,
    get_device,
    is_compiled_with_cinn,
    is_compiled_with_cuda,
    is_compiled_with_custom_device,
    is_compiled_with_ipu,
    is_compiled_with_rocm,
    is_compiled_with_xpu,
    set_device,
)
from oarlock.paddle.utils.dlpack import from_dlpack, from_numpy, to_dlpack
from oarlock.paddle.version import commit as __git_commit__, full_version as __version__

_KINDS = ("BFloat16", "Bool", "Byte", "Char", "Double", "Float", "Half", "Int", "Long", "Short")
_ON_FIRST_USE = {
    "DataParallel": "distributed.parallel",
    "MmapStorage": "tensor._raw_bytes",
    "Model": "hapi.model",
    "ParamAttr": "nn._param_attr",
    "batch": "reader.decorator",
    "core": "base",
    "create_parameter": "nn._param_attr",
    "disable_static": "static._program",
    "enable_static": "static._program",
    "flops": "hapi.dynamic_flops",
    "get_flags": "_core.flags",
    "in_dynamic_mode": "framework",
    "load": "framework.io",
    "save": "framework.io",
    "async_save": "framework._async_saving",
    "clear_async_save_task_queue": "framework._async_saving",
    "set_flags": "_core.flags",
    "summary": "hapi.model_summary",
    "LazyGuard": "nn._param_attr",
    "disable_signal_handler": "framework",
    **dict.fromkeys(["Generator", *(f"{kind}Tensor" for kind in _KINDS)], "compat._names"),
    **dict.fromkeys(["autocast", "is_autocast_enabled", "get_autocast_dtype"], "amp"),
    **dict.fromkeys(["get_autocast_cpu_dtype", "get_autocast_gpu_dtype"], "amp"),
    **dict.fromkeys(["adaptive_avg_pool1d", "conv1d", "conv2d", "conv3d"], "nn.functional"),
    **dict.fromkeys(["group_norm", "layer_norm"], "nn.functional"),
}

newaxis = None
globals().update(_FUNCTIONS | _PYTORCH_DTYPES)
get_cuda_rng_state, set_cuda_rng_state = _FUNCTIONS["get_rng_state"], _FUNCTIONS["set_rng_state"]

__all__ = [
    "CPUPlace", "CUDAPinnedPlace", "CUDAPlace", "CustomPlace", "IPUPlace", "Size", "Tensor", "XPUPinnedPlace",
    "XPUPlace", "__git_commit__", "__version__", "autograd", "bfloat16", "bool", "complex128", "complex64",
    "device", "device_guard", "dtype", "e", "enable_grad", "finfo", "float16", "float32", "float64",
    "float8_e4m3fn", "float8_e5m2",
    "from_dlpack", "from_numpy", "get_cuda_rng_state", "get_cudnn_version", "get_default_dtype", "get_device",
    "grad", "iinfo", "inf", "int16", "int32", "int64", "int8", "is_compiled_with_cinn",
    "is_compiled_with_cuda", "is_compiled_with_custom_device", "is_compiled_with_ipu",
    "is_compiled_with_rocm", "is_compiled_with_xpu", "is_grad_enabled", "nan", "newaxis", "no_grad", "pi",
    "set_cuda_rng_state", "set_default_dtype", "set_device", "set_grad_enabled", "tensor", "to_dlpack",
    "uint8", *_FUNCTIONS, *_ON_FIRST_USE,
]  # fmt: skip

__getattr__ = attribute_reader(__name__, **_ON_FIRST_USE)
