"""Automatic mixed precision. As in Paddle, it has no effect on the `cpu` device."""

from oarlock.paddle._missing import attribute_reader, public_names
from oarlock.paddle.amp._casting import *
from oarlock.paddle.amp._decorating import *
from oarlock.paddle.amp.amp_lists import *
from oarlock.paddle.amp.grad_scaler import *

__all__ = public_names(globals())

__getattr__ = attribute_reader(__name__)
