"""Programs still import this module, though Paddle has moved its functions elsewhere."""

from oarlock.paddle._missing import attribute_reader

__getattr__ = attribute_reader(__name__)
