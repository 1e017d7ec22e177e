"""Paddle's own objects in a pickle, spelt as the real Paddle spells them."""

from __future__ import annotations

from typing import Any

import numpy as np

from oarlock.formats import limits, objects, saved_objects
from oarlock.formats.nests import KEEP
from oarlock.formats.recipes import Name, Recipe
from oarlock.formats.saved_objects import NamedArray
from oarlock.graph import DType
from oarlock.graph.dtypes import from_bits, to_bits
from oarlock.paddle import _place
from oarlock.paddle._core.dtypes import VarKind, VarType
from oarlock.paddle._core.generator_state import GeneratorState, state_from
from oarlock.paddle._core.host_arrays import tensor_if_possible
from oarlock.paddle._core.saved import SavedAsArray
from oarlock.paddle._tensor import Size, Tensor
from oarlock.paddle.tensor._dense import DenseTensor
from oarlock.runtime.tensor.dispatch import value_of

_NATIVE = "paddle.base.libpaddle"
_VAR_TYPE, _GENERATOR_STATE = Name(_NATIVE, "VarDesc.VarType"), Name(_NATIVE, "GeneratorState")
_VAR_TYPES = {member.value: member for member in (*VarType, *VarKind)}
_PLACES = {
    "undefined": _place.Place,
    "cpu": _place.CPUPlace,
    "gpu": _place.CUDAPlace,
    "xpu": _place.XPUPlace,
    "ipu": _place.IPUPlace,
    "gpu_pinned": _place.CUDAPinnedPlace,
    "xpu_pinned": _place.XPUPinnedPlace,
}
_DEVICES = {f"paddle.{kind.__name__}": device for device, kind in _PLACES.items()}


def taken_apart(root: Any) -> Any:
    """Plain data, with a recipe for each tensor and each other object."""
    return objects.taken_apart(root, _recipe_for)


def made(root: Any, arrays: bool = False) -> Any:
    """The objects that it stands for. With `arrays`, tensors stay arrays."""

    def special(item: Any) -> Any:
        if (stored := saved_objects.tensor_in(item)) is not None:
            return to_bits(stored.array) if arrays else _tensor(stored)
        return _object_for(item) if isinstance(item, Recipe) else KEEP

    return objects.made(root, special)


def _tensor(stored: NamedArray) -> Any:
    tensor = tensor_if_possible(stored.array)
    if isinstance(tensor, Tensor) and stored.name:
        tensor.name = stored.name
    return tensor


def _recipe_for(item: Any) -> Any:
    if isinstance(item, Tensor):
        return saved_objects.recipe_for_tensor(item.name, value_of(item).to_numpy())
    if isinstance(item, DenseTensor):
        return saved_objects.recipe_for_tensor("", value_of(item._tensor).to_numpy())
    if isinstance(item, SavedAsArray):
        return saved_objects.recipe_for_tensor("", from_bits(np.asarray(item)))
    if isinstance(item, DType):
        return saved_objects.recipe_for_dtype(item.name)
    if isinstance(item, VarType | VarKind):
        return Recipe(_VAR_TYPE, (), True, item.value)
    if isinstance(item, _place.Place):
        device, index = item.get_device_type(), item.get_device_id()
        kind = _PLACES.get(device, _place.CustomPlace)
        arguments = (device, index) if kind is _place.CustomPlace else (index,) * (device in ("gpu", "xpu"))
        return Recipe(Name("paddle", kind.__name__), arguments)
    if isinstance(item, GeneratorState):
        if not 0 <= item.seed < 1 << 64:  # which Paddle's cannot hold
            return tuple(item)
        return Recipe(_GENERATOR_STATE, (), True, item._saved())
    return list(item) if isinstance(item, Size) else KEEP


def _object_for(recipe: Recipe) -> Any:
    if recipe.maker == saved_objects.DTYPE:
        return saved_objects.dtype_in(recipe)
    if recipe.maker == _VAR_TYPE:
        return _VAR_TYPES[recipe.state]
    if recipe.maker == _GENERATOR_STATE:
        return state_from(recipe.state)
    if recipe.kind == f"{_NATIVE}.Size":
        return Size(limits.sizes(recipe.arguments[0], -1))
    if recipe.kind in _DEVICES:
        return _saved_place(_DEVICES[recipe.kind], *recipe.arguments)
    return _saved_place(*recipe.arguments) if recipe.kind == "paddle.CustomPlace" else KEEP


def _saved_place(device: Any, index: Any = 0) -> Any:
    """Its device is not looked for: this machine may lack it, and a plug-in would be imported."""
    if (type(device), type(index)) != (str, int):
        return KEEP
    place: _place.Place = object.__new__(_PLACES.get(device, _place.CustomPlace))
    place._name, place._index = device, index
    return place
