"""Utilities."""

from oarlock.paddle._core.missing import attribute_reader, public_names
from oarlock.paddle.utils import unique_name
from oarlock.paddle.utils._environment import *
from oarlock.paddle.utils.layers_utils import *

__all__ = [*public_names(globals()), "unique_name"]

__getattr__ = attribute_reader(__name__)
