"""The cards of the XPU simulator."""

from typing import Any

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._place import card_at, place_of
from oarlock.paddle.device import _choosing, _queries
from oarlock.paddle.device._memory import empty_cache

__all__ = ["device_count", "empty_cache", "synchronize"]


def device_count() -> int:
    """How many there are if the program was started on one, and otherwise 0."""
    return _queries.device_count() if _queries.is_compiled_with_xpu() else 0


def synchronize(device: Any = None) -> None:
    """Runs this thread's work."""
    _choosing.synchronize(place_of(card_at("xpu", device)))


__getattr__ = attribute_reader(__name__)
