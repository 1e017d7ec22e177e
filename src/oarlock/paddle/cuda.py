"""PyTorch's `cuda` module, for the GPUs."""

from oarlock.paddle import device as _device
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._place import card_at, place_of
from oarlock.paddle.amp import is_bfloat16_supported as is_bf16_supported
from oarlock.paddle.device import cuda as _cuda, stream_guard as stream
from oarlock.paddle.tensor.random import seed as manual_seed

__all__ = [
    "current_device", "is_available", "is_bf16_supported", "manual_seed", "manual_seed_all", "set_device",
    "stream",
]  # fmt: skip

manual_seed_all = manual_seed


def is_available() -> bool:
    """Whether there is a GPU."""
    return _cuda.device_count() > 0


def current_device() -> int:
    """The index of the current GPU."""
    return card_at("gpu", None).index


def set_device(device: object) -> None:
    """Makes new tensors on that GPU."""
    _device.set_device(place_of(card_at("gpu", device)))


__getattr__ = attribute_reader(__name__, **dict.fromkeys(_cuda.__all__, "device.cuda"))
