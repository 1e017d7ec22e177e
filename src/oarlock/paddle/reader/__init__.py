"""Paddle's older way to feed data. A reader is a function that starts a pass over some samples."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.reader.decorator import *
from oarlock.paddle.reader.decorator import __all__ as __all__

__getattr__ = attribute_reader(__name__)
