"""Functions for audio."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.audio.functional.window import get_window

__all__ = ["get_window"]

__getattr__ = attribute_reader(__name__)
