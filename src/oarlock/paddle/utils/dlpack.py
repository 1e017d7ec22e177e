"""Sharing memory with other libraries."""

from __future__ import annotations

import enum
from typing import Any

import numpy as np

from oarlock.graph import Array, dtypes
from oarlock.paddle._core.host_arrays import shareable, tensor_of_array
from oarlock.paddle._place import device_at
from oarlock.paddle._tensor import Tensor, tensor_from_array
from oarlock.runtime.tensor import placement, sharing

__all__ = ["from_dlpack", "from_numpy", "to_dlpack"]


class DLDeviceType(enum.IntEnum):
    """DLPack's numbers for kinds of memory."""

    kDLCPU, kDLCUDA, kDLCUDAHost, kDLOpenCL = range(1, 5)
    kDLVulkan, kDLMetal, kDLVPI, kDLROCM, kDLROCMHost, kDLExtDev, kDLCUDAManaged, kDLOneAPI = range(7, 15)


_HOST = (DLDeviceType.kDLCPU, 0)  # DLPack's device type and number
_ONLY_OLD_STYLE = np.lib.NumpyVersion(np.__version__) < "2.1.0"


class _Capsule:
    """NumPy takes only objects that can make a capsule."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **options: Any) -> Any:
        return self._capsule


def _export(x: Tensor, **options: Any) -> Any:
    if x.dtype in dtypes.BEYOND_NUMPY:
        raise BufferError(f"to_dlpack: Oarlock does not have DLPack exchange for {x.dtype.name}")
    return (x.numpy() if options.get("copy") else sharing.share(x)).__dlpack__(**options)


def to_dlpack(x: Tensor) -> Any:
    """A capsule for the memory of `x`. From then on, each side sees the other's writes."""
    if not isinstance(x, Tensor):
        raise TypeError(f"to_dlpack: needs a Tensor, not {type(x).__name__}")
    return _export(x)


def from_numpy(ndarray: Array) -> Tensor:
    """A copy of an array, as in Paddle. `from_dlpack` shares its memory."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"from_numpy: needs an array, not {type(ndarray).__name__}")
    return tensor_of_array("from_numpy", ndarray)


def from_dlpack(dlpack: Any, *, device: Any = None, copy: bool | None = None) -> Any:
    """A tensor that shares the memory of a capsule, or of anything that has `__dlpack__`."""
    array = np.from_dlpack(dlpack if hasattr(dlpack, "__dlpack__") else _Capsule(dlpack))
    if (_ONLY_OLD_STYLE or not hasattr(dlpack, "__dlpack__")) and not array.flags.writeable:
        # NumPy marks every old-style capsule read-only, since those cannot say.
        array = np.asarray(_Writable(array))
    if dtypes.find(array.dtype) is None:
        raise TypeError(f"from_dlpack: a tensor cannot hold elements of dtype {array.dtype}")
    home = None if device is None else device_at(device)
    if copy is False:
        return sharing.adopt(shareable("from_dlpack", array, None, home))
    tensor = sharing.adopt(array) if array.flags.writeable and not copy else tensor_from_array(array)
    return tensor if home is None else placement.moved(tensor, home)


class _Writable:
    def __init__(self, array: Array) -> None:
        self._array = array
        self.__array_interface__ = array.__array_interface__ | {"data": (array.ctypes.data, False)}


Tensor.__dlpack__ = _export  # type: ignore[attr-defined]
Tensor.__dlpack_device__ = lambda x: _HOST  # type: ignore[attr-defined]
