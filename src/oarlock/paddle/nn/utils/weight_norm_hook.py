"""Weight normalisation (Salimans and Kingma, 2016)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from oarlock.paddle._core.arguments import axis_of
from oarlock.paddle._core.call import converted, widened
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn._param_attr import ParamAttr
from oarlock.paddle.nn.initializer import Assign
from oarlock.paddle.nn.layer.layers import Layer


def _lengths(x: Tensor, dim: int | None) -> Any:
    """The norm of each slice along `dim`, or of the whole, shaped to broadcast against `x`."""
    squares = widened(x).square()
    others = [axis for axis in range(x.ndim) if axis != dim]
    return converted(((squares.sum(others, keepdim=True) if others else squares) + 1e-12).sqrt(), x.dtype)


@dataclass
class WeightNorm:
    """The hook that works out a weight from its directions and lengths before each call."""

    name: str
    dim: int | None

    def compute_weight(self, layer: Layer) -> Any:
        direction, length = getattr(layer, f"{self.name}_v"), getattr(layer, f"{self.name}_g")
        own = _lengths(direction, self.dim)
        return direction * (length.reshape(own.shape) / own)

    def __call__(self, layer: Layer, inputs: Any) -> None:
        setattr(layer, self.name, self.compute_weight(layer))


def _hook_key(layer: Layer, name: str) -> Any:
    hooks = layer._forward_pre_hooks.items()
    return next((key for key, hook in hooks if isinstance(hook, WeightNorm) and hook.name == name), None)


def _add(layer: Layer, name: str, value: Tensor) -> None:
    attr = ParamAttr(initializer=Assign(value))
    layer.add_parameter(name, layer.create_parameter(value.shape, attr, value.dtype, device=value.place))


def weight_norm(layer: Layer, name: str = "weight", dim: int | None = 0) -> Layer:
    """Replaces a parameter by directions `name_v` and a length `name_g` for each slice along `dim`.

    With None, and as in Paddle with -1, there is one length in all.
    """
    if _hook_key(layer, name) is not None:
        raise RuntimeError(f"weight_norm: {name} is normalised already")
    weight = layer.get_parameter(name)
    hook = WeightNorm(name, None if dim in (None, -1) else axis_of("weight_norm", weight, dim))
    delattr(layer, name)
    _add(layer, f"{name}_v", weight)
    _add(layer, f"{name}_g", _lengths(weight, hook.dim).reshape([] if hook.dim is None else [-1]))
    layer.register_forward_pre_hook(hook)
    hook(layer, ())
    return layer


def remove_weight_norm(layer: Layer, name: str = "weight") -> Layer:
    """Makes the weight, with its present value, a plain parameter again."""
    if (key := _hook_key(layer, name)) is None:
        raise ValueError(f"remove_weight_norm: {name} of this {type(layer).__name__} is not normalised")
    hook: Any = layer._forward_pre_hooks.pop(key)
    weight = hook.compute_weight(layer)
    for suffix in "", "_v", "_g":
        delattr(layer, name + suffix)
    _add(layer, name, weight)
    return layer
