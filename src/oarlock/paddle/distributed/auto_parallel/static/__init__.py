"""Conversion between the layouts of static auto-parallel programs."""

from oarlock.paddle._core.missing import attribute_reader

__getattr__ = attribute_reader(__name__)
