"""Sparse tensors. Their functions are formulas of dense ones, so they run on any device, and in programs."""

from oarlock.paddle._core.missing import attribute_reader, public_names
from oarlock.paddle.sparse.binary import *
from oarlock.paddle.sparse.creation import *
from oarlock.paddle.sparse.unary import *

__all__ = public_names(globals())

__getattr__ = attribute_reader(__name__)
