"""Loops that train, evaluate and predict with a sharded model."""

from oarlock.paddle._core.missing import attribute_reader

__getattr__ = attribute_reader(__name__, Engine="hapi._engine")
