"""Helpers for large jobs."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.autograd._recompute import recompute

__all__ = ["recompute"]

__getattr__ = attribute_reader(__name__)
