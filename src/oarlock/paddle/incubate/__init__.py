"""Paddle's experimental names."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._ipu._eager import identity_loss
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.incubate._masked_softmax import softmax_mask_fuse, softmax_mask_fuse_upper_triangle
from oarlock.paddle.tensor.creation import clone

__all__ = ["identity_loss", "softmax_mask_fuse", "softmax_mask_fuse_upper_triangle"]


def _npu_identity(x: Tensor, format: int = -1) -> Tensor:
    """A copy. `format` names a layout in the card's memory, which here each device chooses for itself."""
    return clone(x)


__getattr__ = attribute_reader(__name__, LookAhead="incubate.optimizer", ModelAverage="incubate.optimizer")
