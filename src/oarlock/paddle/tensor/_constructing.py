"""What calling the class `Tensor` does."""

from __future__ import annotations

from typing import Any

from oarlock.graph import dtypes
from oarlock.paddle._core.dtypes import DTypeLike
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor._borrowed import _sharding
from oarlock.paddle.tensor._dense import DenseTensor
from oarlock.paddle.tensor.creation import asarray, to_tensor, zeros
from oarlock.runtime.tensor import views

_AFTER_ARRAY = ("place", "persistable", "zero_copy", "name", "stop_gradient")
_AFTER_TENSOR = ("place", "name")


def _construct(self: Tensor, value: Any = (), *more: Any, **options: Any) -> None:
    """Another name for a tensor's memory, a copy of an array, lists as float32, or zeros of these sizes.

    With `zero_copy`, it shares an array's memory.
    """
    value = value._tensor if isinstance(value, DenseTensor) else value
    if isinstance(value, int):
        return _set_up(self, zeros([value, *more], options.get("dtype") or dtypes.float32), **options)
    names = _AFTER_TENSOR if isinstance(value, Tensor) else _AFTER_ARRAY
    if len(more) > len(names):
        raise TypeError(f"Tensor: takes {', '.join(names)} after the value, but got {len(more)} arguments")
    _set_up(self, value, **dict(zip(names, more)), **options)


def _set_up(
    tensor: Tensor, value: Any, *, dtype: DTypeLike = None, device: Any = None, place: Any = None,
    stop_gradient: bool = True, name: str | None = None, persistable: bool = False, zero_copy: bool = False,
    process_mesh: Any = None, placements: Any = None, dims: Any = None,
) -> None:  # fmt: skip
    if zero_copy:
        source = asarray(value, dtype=dtype, device=device or place, copy=False)
    elif isinstance(value, Tensor):
        source = value.detach().to(device=device or place).astype(dtype or value.dtype)
    else:
        dtype = dtype or (dtypes.float32 if isinstance(value, list | tuple) else None)
        source = to_tensor(value, dtype, device or place)
    if process_mesh is not None:
        source = _sharding().constructed(source, process_mesh, placements, dims)
    elif placements is not None or dims is not None:
        raise ValueError("Tensor: placements and dims need a process_mesh")
    views.become(tensor, views.detach(source))
    tensor._name, tensor.persistable, tensor.stop_gradient = name, persistable, stop_gradient


Tensor.__init__ = _construct  # type: ignore[method-assign]
