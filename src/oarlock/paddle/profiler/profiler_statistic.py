"""The keys of a summary, under the module name that programs import them from."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.profiler._summary import SortedKeys

__all__ = ["SortedKeys"]

__getattr__ = attribute_reader(__name__)
