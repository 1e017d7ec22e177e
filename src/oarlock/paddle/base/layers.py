"""Programs still import this module, though Paddle has moved its functions elsewhere."""

from oarlock.paddle._core.missing import attribute_reader

__getattr__ = attribute_reader(__name__)
