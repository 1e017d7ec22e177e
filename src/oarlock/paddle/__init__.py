"""Paddle's public API."""

from oarlock.paddle._tensor import Tensor

__all__ = ["Tensor"]
__version__ = "3.3.1"
