"""The cache of data sets. The data sets themselves are in `paddle.vision.datasets`."""

from oarlock.paddle._core.missing import attribute_reader

__getattr__ = attribute_reader(__name__)
