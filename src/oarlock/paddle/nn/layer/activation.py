"""Activation functions as layers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from oarlock.ops import activation
from oarlock.paddle._core.arguments import shape_of
from oarlock.paddle._core.call import call
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn import functional as F
from oarlock.paddle.nn.initializer import Constant
from oarlock.paddle.nn.layer.layers import Layer

__all__ = [
    "CELU", "ELU", "GELU", "GLU", "Hardshrink", "Hardsigmoid", "Hardswish", "Hardtanh", "LeakyReLU",
    "LogSigmoid", "LogSoftmax", "Maxout", "Mish", "PReLU", "RReLU", "ReLU", "ReLU6", "SELU", "SiLU",
    "Sigmoid", "Silu", "Softmax", "Softmax2D", "Softplus", "Softshrink", "Softsign", "Swish", "Tanh",
    "Tanhshrink", "ThresholdedReLU",
]  # fmt: skip


def activation_named(caller: str, name: str) -> Callable[[Tensor], Tensor]:
    """The function for a layer's argument such as "relu"."""
    if name not in F.__all__:
        raise ValueError(f"{caller}: there is no activation named {name!r}")
    function: Callable[[Tensor], Tensor] = getattr(F, name)
    return function


class _Activation(Layer):
    """Keeps each setting under its name with a leading underscore."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self._name = name
        self._shown: tuple[str, ...] = ()

    def _keep(self, **settings: Any) -> None:
        self._shown = tuple(settings)
        for key, value in settings.items():
            setattr(self, f"_{key}", value)

    def extra_repr(self) -> str:
        shown = (*self._shown, "name") if self._name else self._shown
        return ", ".join(f"{key}={getattr(self, f'_{key}')}" for key in shown)


class ReLU(_Activation):
    """`max(x, 0)`."""

    def forward(self, x: Tensor) -> Tensor:
        return call(activation.relu, x)


class PReLU(_Activation):
    """`x` where positive, and a learned slope times `x` elsewhere.

    `num_parameters` is 1, or the number of channels for a slope each. The slopes start at `init`, and their
    key in a state dict is `_weight`.
    """

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        weight_attr: Any = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        if weight_attr is False:
            raise ValueError("PReLU: weight_attr cannot be False")
        self._weight_attr = weight_attr
        self._weight = self.create_parameter(
            [num_parameters], weight_attr, default_initializer=Constant(init)
        )
        self._keep(
            num_parameters=num_parameters, data_format=data_format, init=init, dtype=self._weight.dtype.name
        )

    def forward(self, x: Tensor) -> Tensor:
        return F.prelu(x, self._weight, self._data_format)


class ReLU6(_Activation):
    """`min(max(x, 0), 6)`."""

    def forward(self, x: Tensor) -> Tensor:
        return F.relu6(x)


class Sigmoid(_Activation):
    """`1 / (1 + exp(-x))`."""

    def forward(self, x: Tensor) -> Tensor:
        return F.sigmoid(x)


class Tanh(_Activation):
    """The hyperbolic tangent, `(exp(x) - exp(-x)) / (exp(x) + exp(-x))`."""

    def forward(self, x: Tensor) -> Tensor:
        return F.tanh(x)


class Swish(_Activation):
    """`x * sigmoid(x)`, like `Silu`."""

    def forward(self, x: Tensor) -> Tensor:
        return F.swish(x)


class Mish(_Activation):
    """`x * tanh(log(1 + exp(x)))`."""

    def forward(self, x: Tensor) -> Tensor:
        return F.mish(x)


class Hardswish(_Activation):
    """`x * clip(x + 3, 0, 6) / 6`."""

    def forward(self, x: Tensor) -> Tensor:
        return F.hardswish(x)


class Hardsigmoid(_Activation):
    """`clip(x / 6 + 0.5, 0, 1)`. `functional.hardsigmoid` takes other slopes."""

    def forward(self, x: Tensor) -> Tensor:
        return F.hardsigmoid(x)


class Softsign(_Activation):
    """`x / (1 + abs(x))`."""

    def forward(self, x: Tensor) -> Tensor:
        return F.softsign(x)


class LogSigmoid(_Activation):
    """`log(sigmoid(x))`, without overflow."""

    def forward(self, x: Tensor) -> Tensor:
        return F.log_sigmoid(x)


class LeakyReLU(_Activation):
    """`x` where positive, and `negative_slope * x` elsewhere."""

    def __init__(self, negative_slope: float = 0.01, name: str | None = None) -> None:
        super().__init__(name)
        self._keep(negative_slope=negative_slope)

    def forward(self, x: Tensor) -> Tensor:
        return F.leaky_relu(x, self._negative_slope)


class RReLU(_Activation):
    """Applies `rrelu`."""

    def __init__(self, lower: float = 1 / 8, upper: float = 1 / 3, name: str | None = None) -> None:
        super().__init__(name)
        self._keep(lower=lower, upper=upper)

    def forward(self, x: Tensor) -> Tensor:
        return F.rrelu(x, self._lower, self._upper, self.training)


class ELU(_Activation):
    """`x` where positive, and `alpha * (exp(x) - 1)` elsewhere."""

    def __init__(self, alpha: float = 1.0, name: str | None = None) -> None:
        super().__init__(name)
        self._keep(alpha=alpha)

    def forward(self, x: Tensor) -> Tensor:
        return F.elu(x, self._alpha)


class SELU(_Activation):
    """`scale * x` where positive, and `scale * alpha * (exp(x) - 1)` elsewhere."""

    def __init__(
        self, scale: float = 1.0507009873554805, alpha: float = 1.6732632423543772, name: str | None = None
    ) -> None:
        super().__init__(name)
        self._keep(scale=scale, alpha=alpha)

    def forward(self, x: Tensor) -> Tensor:
        return F.selu(x, self._scale, self._alpha)


class CELU(_Activation):
    """`x` where positive, and `alpha * (exp(x / alpha) - 1)` elsewhere."""

    def __init__(self, alpha: float = 1.0, name: str | None = None) -> None:
        super().__init__(name)
        self._keep(alpha=alpha)

    def forward(self, x: Tensor) -> Tensor:
        return F.celu(x, self._alpha)


class GELU(_Activation):
    """`x * (1 + erf(x / sqrt(2))) / 2`: `x` times the normal distribution function of `x`.

    With `approximate` True or "tanh", it is `x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))) / 2`.
    """

    def __init__(self, approximate: bool | str = False, name: str | None = None) -> None:
        super().__init__(name)
        self._keep(approximate=approximate)

    def forward(self, x: Tensor) -> Tensor:
        return F.gelu(x, self._approximate)


class Silu(_Activation):
    """`x * sigmoid(x)`."""

    def __init__(self, inplace: bool = False, name: str | None = None) -> None:
        super().__init__(name)
        self._keep(inplace=inplace)

    def forward(self, x: Tensor) -> Tensor:
        return F.silu(x, self._inplace)


class Hardtanh(_Activation):
    """`clip(x, min, max)`."""

    def __init__(self, min: float = -1.0, max: float = 1.0, name: str | None = None) -> None:
        super().__init__(name)
        self._keep(min=min, max=max)

    def forward(self, x: Tensor) -> Tensor:
        return F.hardtanh(x, self._min, self._max)


class Softplus(_Activation):
    """`log(1 + exp(beta * x)) / beta`, and `x` itself once `beta * x` passes `threshold`."""

    def __init__(self, beta: float = 1, threshold: float = 20, name: str | None = None) -> None:
        super().__init__(name)
        self._keep(beta=beta, threshold=threshold)

    def forward(self, x: Tensor) -> Tensor:
        return F.softplus(x, self._beta, self._threshold)


class Softshrink(_Activation):
    """`sign(x) * max(abs(x) - threshold, 0)`."""

    def __init__(self, threshold: float = 0.5, name: str | None = None) -> None:
        super().__init__(name)
        self._keep(threshold=threshold)

    def forward(self, x: Tensor) -> Tensor:
        return F.softshrink(x, self._threshold)


class Hardshrink(_Activation):
    """Zeroes the elements that are nearer to 0 than `threshold`."""

    def __init__(self, threshold: float = 0.5, name: str | None = None) -> None:
        super().__init__(name)
        self._keep(threshold=threshold)

    def forward(self, x: Tensor) -> Tensor:
        return F.hardshrink(x, self._threshold)


class Tanhshrink(_Activation):
    """`x - tanh(x)`."""

    def forward(self, x: Tensor) -> Tensor:
        return F.tanhshrink(x)


class ThresholdedReLU(_Activation):
    """`x` above `threshold`, and `value` elsewhere."""

    def __init__(self, threshold: float = 1.0, value: float = 0.0, name: str | None = None) -> None:
        super().__init__(name)
        self._keep(threshold=threshold, value=value)

    def forward(self, x: Tensor) -> Tensor:
        return F.thresholded_relu(x, self._threshold, self._value)


class _AlongAxis(_Activation):
    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__(name)
        self._keep(axis=axis)


class GLU(_AlongAxis):
    """`a * sigmoid(b)`, where `a` and `b` are the first and the second half along `axis`."""

    def forward(self, x: Tensor) -> Tensor:
        return F.glu(x, self._axis)


class Maxout(_Activation):
    """Applies `maxout`."""

    def __init__(self, groups: int, axis: int = 1, name: str | None = None) -> None:
        super().__init__(name)
        self._keep(groups=groups, axis=axis)

    def forward(self, x: Tensor) -> Tensor:
        return F.maxout(x, self._groups, self._axis)


class Softmax(_AlongAxis):
    """`exp(x) / sum(exp(x))` along `axis`, without overflow."""

    def forward(self, x: Tensor) -> Tensor:
        return F.softmax(x, self._axis)


class Softmax2D(_Activation):
    """Applies `softmax` to the channels of an image, or of a batch of them."""

    def forward(self, x: Tensor) -> Tensor:
        shape_of("Softmax2D", x, 3, 4)
        return F.softmax(x, -3)


class LogSoftmax(_AlongAxis):
    """`x - log(sum(exp(x)))` along `axis`, without overflow."""

    def forward(self, x: Tensor) -> Tensor:
        return F.log_softmax(x, self._axis)


SiLU = Silu
