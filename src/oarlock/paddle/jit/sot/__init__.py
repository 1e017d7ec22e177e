"""The switches of Paddle's bytecode translator. Oarlock translates no bytecode, so they have no effect."""

from oarlock.paddle._core.missing import attribute_reader

__getattr__ = attribute_reader(__name__)
