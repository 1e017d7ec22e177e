"""Putting models into half precision, with their optimizers' copies in float32."""

from __future__ import annotations

import functools
from typing import Any

from oarlock.graph import DType, dtypes
from oarlock.paddle import nn
from oarlock.paddle._core.arguments import choice
from oarlock.paddle._core.call import converted
from oarlock.paddle._core.dtypes import DTypeLike, as_dtype
from oarlock.paddle._core.nests import listed
from oarlock.paddle.amp.auto_cast import half_dtype, has_effect
from oarlock.paddle.nn.layer._state import convert
from oarlock.runtime.tensor import state

__all__ = ["amp_decorate", "decorate"]

_NORMS = ("BatchNorm", "SyncBatchNorm", "LayerNorm", "InstanceNorm")


def _halve(model: nn.Layer, dtype: DType, excluded: list[Any]) -> None:
    norms = [getattr(nn, name) for name in nn.__all__ if name.startswith(_NORMS)]
    classes = (*norms, *(x for x in excluded if isinstance(x, type)))
    layers = model.sublayers(include_self=True)
    spared = {id(p) for x in layers if isinstance(x, classes) or x in excluded for p in x.parameters()}
    for layer in layers:
        if not getattr(layer, "_cast_to_low_precision", True):  # as the gates of experts say
            spared.update(map(id, layer.parameters(include_sublayers=False)))
    for parameter in model.parameters():
        if parameter.dtype is dtypes.float32 and id(parameter) not in spared:
            convert(parameter, dtype)


def _saved_in(dtype: DType, members: dict[str, Any]) -> None:
    with state.grad_mode(False):
        for key, tensor in members.items():
            if tensor.dtype in dtypes.FLOATS and tensor.dtype is not dtype:
                members[key] = converted(tensor, dtype)
                members[key].name = tensor.name


def decorate(
    models: Any,
    optimizers: Any = None,
    level: str = "O1",
    dtype: DTypeLike = "float16",
    master_weight: bool | None = None,
    save_dtype: DTypeLike = None,
    master_grad: bool = False,
    excluded_layers: Any = None,
) -> Any:
    """At level `O2`, casts the parameters of all but normalising and excluded layers, in place.

    Unless `master_weight` is False, the optimizers update float32 copies. With `master_grad`, gradients add
    up in float32. `state_dict` gives `save_dtype`. Returns the models, with the optimizers if any were given.
    """
    choice("decorate", "level", level, ("O1", "O2"))
    half = half_dtype("decorate", dtype)
    if strays := [model for model in listed(models) if not isinstance(model, nn.Layer)]:
        raise TypeError(f"decorate: models must be layers, not {type(strays[0]).__name__}")
    if level == "O2" and has_effect("decorate", half):
        for model in listed(models):
            _halve(model, half, listed(excluded_layers))
            for parameter in model.parameters():
                parameter._grad_widened = (
                    master_grad or parameter._keeps_main_grad
                ) and parameter.dtype is half
            if save_dtype is not None:
                model.register_state_dict_hook(functools.partial(_saved_in, as_dtype(save_dtype)))
        for optimizer in listed(optimizers):
            optimizer._multi_precision = master_weight is not False
    return models if optimizers is None else (models, optimizers)


amp_decorate = decorate
