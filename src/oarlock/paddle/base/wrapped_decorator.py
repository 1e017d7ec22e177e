"""Paddle's name for a decorator of the standard library."""

from contextlib import contextmanager as signature_safe_contextmanager

from oarlock.paddle._core.missing import attribute_reader

__all__ = ["signature_safe_contextmanager"]

__getattr__ = attribute_reader(__name__)
