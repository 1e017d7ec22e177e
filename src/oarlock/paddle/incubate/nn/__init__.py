"""Layers that Paddle runs as fused kernels. Here they are formulas, which the compiler fuses."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.incubate.nn._layers import FusedDropoutAdd, FusedLinear

__all__ = ["FusedDropoutAdd", "FusedLinear"]

__getattr__ = attribute_reader(__name__)
