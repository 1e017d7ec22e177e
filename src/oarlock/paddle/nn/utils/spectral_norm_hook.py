"""Spectral normalisation (Miyato et al., 2018)."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

from oarlock.paddle import nn
from oarlock.paddle._core.arguments import axis_of
from oarlock.paddle.nn.functional import normalize
from oarlock.paddle.nn.layer._spectral_norm import power_iterated
from oarlock.paddle.nn.layer.layers import Layer
from oarlock.paddle.tensor.random import randn
from oarlock.runtime.tensor import views
from oarlock.runtime.tensor.placement import device_of
from oarlock.runtime.tensor.state import on


@dataclass
class SpectralNorm:
    """The hook that divides a weight by its greatest singular value before each call."""

    name: str
    n_power_iterations: int
    dim: int
    eps: float

    def __call__(self, layer: Layer, inputs: Any) -> None:
        weight, u, v = (getattr(layer, f"{self.name}_{part}") for part in ("orig", "u", "v"))
        turns = self.n_power_iterations if layer.training else 0
        unit = functools.partial(normalize, axis=0, epsilon=self.eps)
        normalized, *refined = power_iterated(weight, u, v, self.dim, turns, unit)
        for kept, vector in zip((u, v), refined) if turns else ():
            views.reset(kept, vector, "spectral_norm")
        setattr(layer, self.name, normalized)


def spectral_norm(
    layer: Layer,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> Layer:
    """Moves a parameter to `name_orig`, and has each call use it with a spectral norm of about 1.

    Calls in training refine the singular vectors `name_u` and `name_v`. `dim` is the axis of the outputs.
    """
    if n_power_iterations < 1:
        raise ValueError(f"spectral_norm: n_power_iterations must be positive, not {n_power_iterations}")
    if hasattr(layer, f"{name}_orig"):
        raise RuntimeError(f"spectral_norm: {name} is normalised already")
    inputs_first = isinstance(layer, nn.Linear | nn.Conv1DTranspose | nn.Conv2DTranspose | nn.Conv3DTranspose)
    weight = layer.get_parameter(name)
    axis = axis_of("spectral_norm", weight, int(inputs_first) if dim is None else dim)
    layer.add_parameter(f"{name}_orig", weight)
    delattr(layer, name)
    setattr(layer, name, weight.clone())
    for part, size in ("u", weight._shape[axis]), ("v", weight._type.size // weight._shape[axis]):
        with on(device_of(weight)):
            layer.register_buffer(
                f"{name}_{part}", normalize(randn([size], weight.dtype), axis=0, epsilon=eps)
            )
    layer.register_forward_pre_hook(SpectralNorm(name, n_power_iterations, axis, eps))
    return layer
