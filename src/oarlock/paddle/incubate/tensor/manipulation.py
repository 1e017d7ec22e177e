"""Moving tensors to the host and back, to save a device's memory. A move has ended when its call returns."""

from __future__ import annotations

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.device import get_device
from oarlock.runtime.tensor.dispatch import value_of

__all__ = ["async_offload", "async_offload_with_offset", "async_reload", "create_async_load"]


class _Move:
    """A move that has ended, so that waiting for it returns at once."""

    def is_completed(self) -> bool:
        return True

    def wait(self) -> None:
        """Returns once the copy is whole."""

    cpu_wait = cuda_wait = xpu_wait = synchronize = wait


def _copied(x: Tensor, device: str) -> tuple[Tensor, _Move]:
    copy = x._copy_to(device)
    value_of(copy).computed()
    return copy, _Move()


class AsyncLoad:
    """Each method gives a copy without a gradient, and a task to wait for."""

    def offload(self, src: Tensor) -> tuple[Tensor, _Move]:
        """A copy on the host."""
        return _copied(src, "cpu")

    def reload(self, src: Tensor) -> tuple[Tensor, _Move]:
        """A copy on the current device."""
        return _copied(src, get_device())


def create_async_load() -> AsyncLoad:
    """What `async_offload` and `async_reload` move tensors with."""
    return AsyncLoad()


def async_offload(src_tensor: Tensor, async_load: AsyncLoad) -> tuple[Tensor, _Move]:
    """A copy on the host, and a task to wait for."""
    return async_load.offload(src_tensor)


def async_offload_with_offset(
    src_tensor: Tensor, dst_tensor: Tensor, src_offset: int, dst_offset: int, offload_size: int,
    async_loader: AsyncLoad,
) -> _Move:  # fmt: skip
    """Copies that many elements of a vector into one on the host, and gives a task to wait for."""
    copy, move = async_loader.offload(src_tensor[src_offset : src_offset + offload_size])
    dst_tensor[dst_offset : dst_offset + offload_size] = copy
    return move


def async_reload(src_tensor: Tensor, async_load: AsyncLoad) -> tuple[Tensor, _Move]:
    """A copy on the current device, and a task to wait for."""
    return async_load.reload(src_tensor)


__getattr__ = attribute_reader(__name__)
