"""Automatic mixed precision. It has no effect on a device that would gain nothing from it."""

from oarlock.paddle._core.missing import attribute_reader, public_names
from oarlock.paddle.amp._decorating import *
from oarlock.paddle.amp.amp_lists import *
from oarlock.paddle.amp.auto_cast import *
from oarlock.paddle.amp.grad_scaler import *

__all__ = public_names(globals())

__getattr__ = attribute_reader(__name__)
