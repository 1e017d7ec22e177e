"""Paddle's experimental names."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._ipu._eager import identity_loss
from oarlock.paddle.incubate._masked_softmax import softmax_mask_fuse, softmax_mask_fuse_upper_triangle

__all__ = ["identity_loss", "softmax_mask_fuse", "softmax_mask_fuse_upper_triangle"]

__getattr__ = attribute_reader(__name__, LookAhead="incubate.optimizer", ModelAverage="incubate.optimizer")
