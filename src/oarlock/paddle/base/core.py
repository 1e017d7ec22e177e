"""The names of Paddle's compiled core. Those of the two simulators work whatever the start-up device."""

from __future__ import annotations

import enum
import types
from typing import Any

from oarlock import devices
from oarlock.devices.xla import modes
from oarlock.graph import DType as DataType, dtypes
from oarlock.paddle._core.dtypes import VarType, as_dtype, var_type_of
from oarlock.paddle._core.flags import set_flags
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._ipu._engine import IpuBackend
from oarlock.paddle._place import (
    CPUPlace,
    CUDAPinnedPlace,
    CUDAPlace,
    CustomPlace,
    IPUPlace,
    Place,
    XPUPinnedPlace,
    XPUPlace,
    device_at,
)
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.autograd import is_grad_enabled
from oarlock.paddle.autograd._backward import add_backward_final_hook
from oarlock.paddle.autograd._saved_tensors import register_saved_tensors_hooks, reset_saved_tensors_hooks
from oarlock.paddle.base import _xpu_rows
from oarlock.paddle.base._tracer import AmpLevel
from oarlock.paddle.device import (
    is_compiled_with_cinn,
    is_compiled_with_cuda,
    is_compiled_with_custom_device,
    is_compiled_with_ipu,
    is_compiled_with_rocm,
    is_compiled_with_xpu,
)
from oarlock.paddle.device._memory import reader
from oarlock.paddle.device.cuda import device_count as get_cuda_device_count
from oarlock.paddle.static import Scope
from oarlock.paddle.tensor._dense import DenseTensor
from oarlock.paddle.tensor._raw_bytes import MmapStorage, frombuffer
from oarlock.runtime.tensor import generator, state

__all__ = [
    "CPUPlace", "CUDAPinnedPlace", "CUDAPlace", "CustomPlace", "DataType", "IPUPlace", "IpuBackend", "Place",
    "Scope", "VarDesc", "XPUPinnedPlace", "XPUPlace", "XPUVersion", "get_cuda_device_count",
    "get_custom_device_count", "get_ipu_device_count", "get_xpu_device_count", "get_xpu_device_op_list",
    "get_xpu_device_op_support_types", "get_xpu_device_version", "is_bfloat16_supported",
    "is_compiled_with_cinn", "is_compiled_with_cuda", "is_compiled_with_custom_device",
    "is_compiled_with_ipu", "is_compiled_with_rocm", "is_compiled_with_xpu", "is_float16_supported",
    "size_of_dtype", "AmpLevel", "DenseTensor", "LoDTensor", "default_cpu_generator",
    "default_cuda_generator", "default_custom_device_generator", "default_xpu_generator",
    "device_memory_stat_current_value",
    "device_memory_stat_peak_value", "eager", "MmapStorage", "frombuffer", "get_cublas_switch",
    "get_cudnn_switch", "set_cublas_switch", "set_cudnn_switch",
]  # fmt: skip

VarDesc = types.SimpleNamespace(VarType=VarType)
LoDTensor = DenseTensor
eager = types.SimpleNamespace(
    Tensor=Tensor,
    _add_backward_final_hook=add_backward_final_hook,
    register_saved_tensors_hooks=register_saved_tensors_hooks,
    reset_saved_tensors_hooks=reset_saved_tensors_hooks,
)
_has_grad = is_grad_enabled


class XPUVersion(enum.IntEnum):
    """The generations."""

    XPU1 = 0
    XPU2 = 1
    XPU3 = 2


def default_cpu_generator(device: Any = None) -> generator.Generator:
    """The one source of random numbers, which all devices share."""
    return generator.default


default_cuda_generator = default_xpu_generator = default_custom_device_generator = default_cpu_generator


def _set_has_grad(enabled: bool) -> None:
    state.thread.grad_enabled = enabled


def device_memory_stat_current_value(stat_type: str, dev_id: int) -> int:
    """The bytes that are `Allocated` or `Reserved` on that card of the current kind."""
    return reader(stat_type.lower())(dev_id)


def device_memory_stat_peak_value(stat_type: str, dev_id: int) -> int:
    """The most bytes that have been `Allocated` or `Reserved` on that card of the current kind."""
    return reader(f"max_{stat_type.lower()}")(dev_id)


def get_cublas_switch() -> bool:
    """Whether a GPU may round the float32 operands of matrix products to TF32."""
    return modes.is_on(modes.TF32_PRODUCTS)


def set_cublas_switch(allowed: bool, /) -> None:
    """Sets `FLAGS_cublas_allow_tf32`."""
    set_flags({modes.TF32_PRODUCTS: allowed})


def get_cudnn_switch() -> bool:
    """Whether a GPU may round the float32 operands of convolutions to TF32."""
    return modes.is_on(modes.TF32_CONVOLUTIONS)


def set_cudnn_switch(allowed: bool, /) -> None:
    """Sets `FLAGS_cudnn_allow_tf32`."""
    set_flags({modes.TF32_CONVOLUTIONS: allowed})


def size_of_dtype(dtype: Any) -> int:
    """The bytes that one element takes."""
    return as_dtype(dtype).itemsize


def get_custom_device_count(device_type: str) -> int:
    """How many cards that plug-in has, or 0 if it is absent."""
    return devices.find(device_type).count() if is_compiled_with_custom_device(device_type) else 0


def get_ipu_device_count() -> int:
    """How many the simulator shows. It takes any `num_ipus` all the same."""
    return devices.find("ipu").count()


def get_xpu_device_count() -> int:
    """How many cards the simulator has."""
    return devices.find("xpu").count()


def get_xpu_device_version(device_id: int) -> XPUVersion:
    """The card's generation, which `OARLOCK_XPU_VERSION` sets."""
    card: Any = devices.find("xpu", device_id)
    return XPUVersion(card.generation - 1)


def get_xpu_device_op_support_types(op_name: str, version: XPUVersion) -> list[VarType]:
    """Those of the row's published dtypes that run on the simulator without falling back."""
    return [var_type_of(dtype) for dtype in _xpu_rows.running(op_name, XPUVersion(version) + 1)]


def get_xpu_device_op_list(version: XPUVersion) -> dict[str, list[VarType]]:
    """The generation's published table, cut down to what runs on the simulator."""
    rows = {name: get_xpu_device_op_support_types(name, version) for name in _xpu_rows.names(version + 1)}
    return {name: found for name, found in rows.items() if found}


def is_float16_supported(place: Place) -> bool:
    """Whether the device multiplies float16 matrices itself."""
    return device_at(place).computes_in(dtypes.float16)


def is_bfloat16_supported(place: Place) -> bool:
    """Whether the device multiplies bfloat16 matrices itself."""
    return device_at(place).computes_in(dtypes.bfloat16)


class DeviceContext:
    """A handle on a place's work."""

    def __init__(self, place: Place) -> None:
        self._device = device_at(place)

    @classmethod
    def create(cls, place: Place) -> DeviceContext:
        """The one for that place."""
        return cls(place)

    def wait(self) -> None:
        """Returns once the work that this thread has recorded there has run."""
        state.thread.dispatch.list_for(self._device).flush()


_PLACEMENTS = ("Partial", "Placement", "ReduceType", "Replicate", "Shard")
__getattr__ = attribute_reader(__name__, **dict.fromkeys(_PLACEMENTS, "distributed"))
