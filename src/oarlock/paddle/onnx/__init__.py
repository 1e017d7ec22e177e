"""Writes layers as ONNX models."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.onnx._converting import export

__all__ = ["export"]

__getattr__ = attribute_reader(__name__)
