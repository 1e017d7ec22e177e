"""Of Paddle's audio tools, the window functions."""

from oarlock.paddle._core.missing import attribute_reader

__getattr__ = attribute_reader(__name__)
