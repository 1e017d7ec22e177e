"""The start-up device, as tests ask for it."""

from oarlock.paddle._place import Place, is_custom, place_of
from oarlock.runtime import state


def is_custom_device() -> bool:
    """Whether the start-up device is `xla` or a plug-in."""
    return is_custom(state.start_up_device.name)


def get_device_place() -> Place:
    """The start-up device."""
    return place_of(state.start_up_device)


def get_device(with_device_id: bool = False) -> str:
    """A string for the start-up device."""
    return str(state.start_up_device) if with_device_id else state.start_up_device.name
