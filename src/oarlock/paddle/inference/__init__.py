"""Serving models from files."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.inference._config import Config, PrecisionType
from oarlock.paddle.inference._handles import DataType, Tensor, get_num_bytes_of_data_type
from oarlock.paddle.inference._predictor import Predictor, PredictorPool, create_predictor, get_version

__all__ = [
    "Config", "DataType", "PrecisionType", "Predictor", "PredictorPool", "Tensor", "create_predictor",
    "get_num_bytes_of_data_type", "get_version",
]  # fmt: skip

__getattr__ = attribute_reader(__name__)
