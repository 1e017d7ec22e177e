"""Saving and loading, with the private helpers that projects' own loaders borrow."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock.graph import Array
from oarlock.paddle._core.host_arrays import tensor_of_array
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._parameter import Parameter as EagerParamBase
from oarlock.paddle._serialization import load, save
from oarlock.paddle.tensor._storage import DenseTensor

__all__ = ["EagerParamBase", "load", "save"]


def _parse_every_object(
    obj: Any, condition_func: Callable[[Any], bool], convert_func: Callable[[Any], Any]
) -> Any:
    """The nest with each part that meets the condition converted. A part may itself be a container."""
    if condition_func(obj):
        return convert_func(obj)
    if isinstance(obj, dict):
        return type(obj)(
            (key, _parse_every_object(x, condition_func, convert_func)) for key, x in obj.items()
        )
    if type(obj) in (list, tuple, set):
        return type(obj)(_parse_every_object(x, condition_func, convert_func) for x in obj)
    return obj


def _transformed_from_lodtensor(obj: Any) -> bool:
    """Whether this part of a saved object was a tensor without a name."""
    return isinstance(obj, np.ndarray)


def _to_LodTensor(ndarray: Array) -> DenseTensor:
    return DenseTensor(tensor_of_array("_to_LodTensor", ndarray))


__getattr__ = attribute_reader(__name__)
