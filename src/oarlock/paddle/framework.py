"""Which mode the program is in."""

from oarlock.paddle._missing import attribute_reader
from oarlock.paddle._place import current_place as _current_expected_place
from oarlock.runtime import state

__all__ = ["_current_expected_place", "in_dynamic_mode", "in_pir_mode", "use_pir_api"]


def in_dynamic_mode() -> bool:
    """Whether calls give values. They do not in static mode, or while `jit.save` traces a model."""
    return state.current_trace() is None


def in_pir_mode() -> bool:
    """Whether calls are recorded into a graph."""
    return not in_dynamic_mode()


def use_pir_api() -> bool:
    """Whether models are saved as `.json`, which they always are."""
    return True


__getattr__ = attribute_reader(__name__, core="base")
