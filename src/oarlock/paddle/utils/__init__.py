"""Utilities."""

from oarlock.paddle._missing import attribute_reader
from oarlock.paddle.utils import unique_name

__all__ = ["unique_name"]

__getattr__ = attribute_reader(__name__)
