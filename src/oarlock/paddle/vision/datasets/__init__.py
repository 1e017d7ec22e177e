"""Data sets of images."""

from oarlock.paddle._core.missing import attribute_reader, public_names
from oarlock.paddle.vision.datasets.cifar import *
from oarlock.paddle.vision.datasets.flowers import *
from oarlock.paddle.vision.datasets.folder import *
from oarlock.paddle.vision.datasets.mnist import *
from oarlock.paddle.vision.datasets.voc2012 import *

__all__ = public_names(globals())

__getattr__ = attribute_reader(__name__)
