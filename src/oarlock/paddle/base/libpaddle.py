"""The names of Paddle's compiled core, which `core` has too."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.base.core import *  # noqa: F403

__getattr__ = attribute_reader(__name__)
