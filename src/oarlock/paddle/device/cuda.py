"""The GPUs."""

from typing import Any

from oarlock.devices import AbsentError
from oarlock.devices.protocol import Properties
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._place import card_at, place_of
from oarlock.paddle.device import _choosing, _queries
from oarlock.paddle.device._memory import empty_cache, reader, resetter
from oarlock.paddle.device._streams import Event, Stream, current_stream, stream_guard

__all__ = [
    "device_count", "empty_cache", "get_device_name", "max_memory_allocated", "max_memory_reserved",
    "memory_allocated", "memory_reserved", "synchronize", "Event", "Stream", "current_stream", "stream_guard",
    "get_device_capability", "get_device_properties", "reset_max_memory_allocated",
    "reset_max_memory_reserved",
]  # fmt: skip

memory_allocated, max_memory_allocated = reader("allocated", "gpu"), reader("max_allocated", "gpu")
memory_reserved, max_memory_reserved = reader("reserved", "gpu"), reader("max_reserved", "gpu")
reset_max_memory_allocated = resetter("max_allocated", "gpu")
reset_max_memory_reserved = resetter("max_reserved", "gpu")


def device_count() -> int:
    """How many cards `gpu` names."""
    try:
        return card_at("gpu", None).count()
    except AbsentError:
        return 0


def get_device_name(device: Any = None) -> str:
    """The card's own description."""
    return card_at("gpu", device).description


def get_device_capability(device: Any = None) -> tuple[int, int]:
    """The major and minor number of the card's compute capability."""
    return _queries.get_device_capability(place_of(card_at("gpu", device)))


def get_device_properties(device: Any = None) -> Properties:
    """The card's `name`, `major`, `minor`, `total_memory` and `multi_processor_count`."""
    return _queries.get_device_properties(place_of(card_at("gpu", device)))


def synchronize(device: Any = None) -> None:
    """Runs this thread's work, and waits for the card."""
    _choosing.synchronize(place_of(card_at("gpu", device)))


__getattr__ = attribute_reader(__name__)
