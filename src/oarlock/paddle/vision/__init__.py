"""Models, transforms, data sets and operators for images. Each part loads on first use."""

from oarlock.paddle._missing import attribute_reader

__getattr__ = attribute_reader(__name__)
