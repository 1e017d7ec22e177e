"""Control flow, and layers as functions that make their own parameters."""

from oarlock.paddle._missing import attribute_reader
from oarlock.paddle.static.nn.common import (
    batch_norm,
    conv2d,
    conv2d_transpose,
    embedding,
    fc,
    group_norm,
    instance_norm,
    layer_norm,
    prelu,
)
from oarlock.paddle.static.nn.control_flow import case, cond, switch_case, while_loop

__all__ = [
    "batch_norm", "case", "cond", "conv2d", "conv2d_transpose", "embedding", "fc", "group_norm",
    "instance_norm", "layer_norm", "prelu", "switch_case", "while_loop",
]  # fmt: skip

__getattr__ = attribute_reader(__name__)
