"""Paddle's experimental names."""

from typing import Any

from oarlock.paddle._core.arguments import Name
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._ipu._eager import identity_loss
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.geometric import segment_max, segment_mean, segment_min, segment_sum, send_u_recv
from oarlock.paddle.incubate._masked_softmax import softmax_mask_fuse, softmax_mask_fuse_upper_triangle
from oarlock.paddle.tensor.creation import clone

__all__ = [
    "graph_send_recv", "identity_loss", "segment_max", "segment_mean", "segment_min", "segment_sum",
    "softmax_mask_fuse", "softmax_mask_fuse_upper_triangle",
]  # fmt: skip


def graph_send_recv(
    x: Tensor, src_index: Tensor, dst_index: Tensor, pool_type: str = "sum", out_size: Any = None,
    name: Name = None,
) -> Any:  # fmt: skip
    """The older name of `paddle.geometric.send_u_recv`."""
    return send_u_recv(x, src_index, dst_index, pool_type, out_size)


def _npu_identity(x: Tensor, format: int = -1) -> Tensor:
    """A copy. `format` names a layout in the card's memory, which here each device chooses for itself."""
    return clone(x)


__getattr__ = attribute_reader(__name__, LookAhead="incubate.optimizer", ModelAverage="incubate.optimizer")
