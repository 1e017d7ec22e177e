"""Another home of `FusedDropoutAdd`."""

from oarlock.paddle._core.missing import attribute_reader

__getattr__ = attribute_reader(__name__, FusedDropoutAdd="incubate.nn")
