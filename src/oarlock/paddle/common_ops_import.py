"""What a project needs to define operators of its own."""

from oarlock.paddle import base
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.base import ParamAttr, Variable, core, default_main_program, device_guard
from oarlock.paddle.base.core import VarDesc
from oarlock.paddle.base.data_feeder import check_dtype, check_type, check_variable_and_dtype, convert_dtype
from oarlock.paddle.base.framework import convert_np_dtype_to_dtype_, dygraph_only, in_dygraph_mode
from oarlock.paddle.base.layer_helper import LayerHelper

__all__ = [
    "LayerHelper", "ParamAttr", "VarDesc", "Variable", "base", "check_dtype", "check_type",
    "check_variable_and_dtype", "convert_dtype", "convert_np_dtype_to_dtype_", "core", "default_main_program",
    "device_guard", "dygraph_only", "in_dygraph_mode",
]  # fmt: skip

__getattr__ = attribute_reader(__name__)
