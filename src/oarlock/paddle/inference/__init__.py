"""Serving models from files."""

from typing import TYPE_CHECKING

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.inference._config import Config, PlaceType, XpuConfig
from oarlock.paddle.inference._handles import DataType, Tensor, get_num_bytes_of_data_type
from oarlock.paddle.inference._predictor import (
    Predictor,
    PredictorPool,
    create_predictor,
    get_trt_compile_version,
    get_trt_runtime_version,
    get_version,
)
from oarlock.paddle.inference._switches import PrecisionType

if TYPE_CHECKING:
    from oarlock.paddle.inference._mixed_precision import convert_to_mixed_precision

__all__ = [
    "Config", "DataType", "PlaceType", "PrecisionType", "Predictor", "PredictorPool", "Tensor", "XpuConfig",
    "convert_to_mixed_precision", "create_predictor", "get_num_bytes_of_data_type", "get_trt_compile_version",
    "get_trt_runtime_version", "get_version",
]  # fmt: skip

__getattr__ = attribute_reader(__name__, convert_to_mixed_precision="inference._mixed_precision")
