"""Reparametrisations, and functions of many parameters at once."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.nn.utils._clipping import clip_grad_norm_, clip_grad_value_
from oarlock.paddle.nn.utils.spectral_norm_hook import spectral_norm
from oarlock.paddle.nn.utils.transform_parameters import parameters_to_vector, vector_to_parameters
from oarlock.paddle.nn.utils.weight_norm_hook import remove_weight_norm, weight_norm

__all__ = [
    "clip_grad_norm_", "clip_grad_value_", "parameters_to_vector", "remove_weight_norm", "spectral_norm",
    "vector_to_parameters", "weight_norm",
]  # fmt: skip

__getattr__ = attribute_reader(__name__)
