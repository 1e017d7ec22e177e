"""Control flow, and layers as functions that make their own parameters."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.static.nn._callbacks import py_func, static_pylayer
from oarlock.paddle.static.nn._convolutions import (
    conv2d,
    conv2d_transpose,
    conv3d,
    conv3d_transpose,
    deform_conv2d,
    row_conv,
)
from oarlock.paddle.static.nn.common import (
    batch_norm,
    bilinear_tensor_product,
    embedding,
    fc,
    group_norm,
    instance_norm,
    layer_norm,
    nce,
    prelu,
    spectral_norm,
)
from oarlock.paddle.static.nn.control_flow import case, cond, switch_case, while_loop

__all__ = [
    "batch_norm", "bilinear_tensor_product", "case", "cond", "conv2d", "conv2d_transpose", "conv3d",
    "conv3d_transpose", "deform_conv2d", "embedding", "fc", "group_norm", "instance_norm", "layer_norm",
    "nce", "prelu", "py_func", "row_conv", "spectral_norm", "static_pylayer", "switch_case", "while_loop",
]  # fmt: skip

__getattr__ = attribute_reader(__name__)
