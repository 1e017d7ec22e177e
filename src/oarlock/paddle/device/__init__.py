"""Choosing a device, and asking what there is. Called, this module makes a `Device`."""

from oarlock.paddle._core.missing import attribute_reader, make_callable
from oarlock.paddle._place import IPUPlace, XPUPlace
from oarlock.paddle.device._choosing import Device, device_guard, get_device, set_device, synchronize
from oarlock.paddle.device._memory import (
    empty_cache,
    max_memory_allocated,
    max_memory_reserved,
    memory_allocated,
    memory_reserved,
    reset_max_memory_allocated,
    reset_max_memory_reserved,
)
from oarlock.paddle.device._queries import (
    device_count,
    get_all_custom_device_type,
    get_all_device_type,
    get_available_custom_device,
    get_available_device,
    get_cudnn_version,
    get_device_capability,
    get_device_name,
    get_device_properties,
    is_available,
    is_compiled_with_cinn,
    is_compiled_with_cuda,
    is_compiled_with_custom_device,
    is_compiled_with_ipu,
    is_compiled_with_rocm,
    is_compiled_with_xpu,
)
from oarlock.paddle.device._streams import Event, Stream, current_stream, set_stream, stream_guard

__all__ = [
    "Device", "IPUPlace", "XPUPlace", "device_count", "device_guard", "empty_cache",
    "get_all_custom_device_type", "get_all_device_type", "get_available_custom_device",
    "get_available_device", "get_cudnn_version", "get_device", "get_device_name", "is_available",
    "is_compiled_with_cinn", "is_compiled_with_cuda", "is_compiled_with_custom_device",
    "is_compiled_with_ipu", "is_compiled_with_rocm", "is_compiled_with_xpu", "max_memory_allocated",
    "max_memory_reserved", "memory_allocated", "memory_reserved", "set_device", "synchronize",
    "Event", "Stream", "current_stream", "set_stream", "stream_guard", "get_device_capability",
    "get_device_properties", "reset_max_memory_allocated", "reset_max_memory_reserved",
]  # fmt: skip


make_callable(__name__, Device)
__getattr__ = attribute_reader(
    __name__,
    get_rng_state="tensor",
    set_rng_state="tensor",
)
