"""Changes to PIL images, `[H, W, C]` arrays and `[C, H, W]` tensors, as functions and as objects."""

from oarlock.paddle._core.missing import attribute_reader, public_names
from oarlock.paddle.vision.transforms.functional import *
from oarlock.paddle.vision.transforms.transforms import *

__all__ = public_names(globals())

__getattr__ = attribute_reader(__name__)
