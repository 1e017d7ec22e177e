"""Gradients of programs, under their older names."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.static import append_backward, gradients

__all__ = ["append_backward", "gradients"]

__getattr__ = attribute_reader(__name__)
