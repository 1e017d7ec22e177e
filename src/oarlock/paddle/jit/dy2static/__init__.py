"""Where Paddle keeps the classes of marked functions."""

from oarlock.paddle._core.missing import attribute_reader

__getattr__ = attribute_reader(__name__)
