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
        return ", ".join(f"{key}={getattr(self, f'_{key}')}" for key in self._shown)


class ReLU(_Activation):
    """`max(x, 0)`."""

    def forward(self, x: Tensor) -> Tensor:
        return call(activation.relu, x)


class PReLU(_Activation):
    """A leaky ReLU that learns its slope, or a slope for each channel."""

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
    """Applies `relu6`."""

    def forward(self, x: Tensor) -> Tensor:
        return F.relu6(x)


class Sigmoid(_Activation):
    """Applies `sigmoid`."""

    def forward(self, x: Tensor) -> Tensor:
        return F.sigmoid(x)


class Tanh(_Activation):
    """Applies `tanh`."""

    def forward(self, x: Tensor) -> Tensor:
        return F.tanh(x)


class Swish(_Activation):
    """Applies `swish`."""

    def forward(self, x: Tensor) -> Tensor:
        return F.swish(x)


class Mish(_Activation):
    """Applies `mish`."""

    def forward(self, x: Tensor) -> Tensor:
        return F.mish(x)


class Hardswish(_Activation):
    """Applies `hardswish`."""

    def forward(self, x: Tensor) -> Tensor:
        return F.hardswish(x)


class Hardsigmoid(_Activation):
    """Applies `hardsigmoid`."""

    def forward(self, x: Tensor) -> Tensor:
        return F.hardsigmoid(x)


class Softsign(_Activation):
    """Applies `softsign`."""

    def forward(self, x: Tensor) -> Tensor:
        return F.softsign(x)


class LogSigmoid(_Activation):
    """Applies `log_sigmoid`."""

    def forward(self, x: Tensor) -> Tensor:
        return F.log_sigmoid(x)


class LeakyReLU(_Activation):
    """Applies `leaky_relu`."""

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
    """Applies `elu`."""

    def __init__(self, alpha: float = 1.0, name: str | None = None) -> None:
        super().__init__(name)
        self._keep(alpha=alpha)

    def forward(self, x: Tensor) -> Tensor:
        return F.elu(x, self._alpha)


class SELU(_Activation):
    """Applies `selu`."""

    def __init__(
        self, scale: float = 1.0507009873554805, alpha: float = 1.6732632423543772, name: str | None = None
    ) -> None:
        super().__init__(name)
        self._keep(scale=scale, alpha=alpha)

    def forward(self, x: Tensor) -> Tensor:
        return F.selu(x, self._scale, self._alpha)


class CELU(_Activation):
    """Applies `celu`."""

    def __init__(self, alpha: float = 1.0, name: str | None = None) -> None:
        super().__init__(name)
        self._keep(alpha=alpha)

    def forward(self, x: Tensor) -> Tensor:
        return F.celu(x, self._alpha)


class GELU(_Activation):
    """Applies `gelu`."""

    def __init__(self, approximate: bool | str = False, name: str | None = None) -> None:
        super().__init__(name)
        self._keep(approximate=approximate)

    def forward(self, x: Tensor) -> Tensor:
        return F.gelu(x, self._approximate)


class Silu(_Activation):
    """Applies `silu`."""

    def __init__(self, inplace: bool = False, name: str | None = None) -> None:
        super().__init__(name)
        self._keep(inplace=inplace)

    def forward(self, x: Tensor) -> Tensor:
        return F.silu(x, self._inplace)


class Hardtanh(_Activation):
    """Applies `hardtanh`."""

    def __init__(self, min: float = -1.0, max: float = 1.0, name: str | None = None) -> None:
        super().__init__(name)
        self._keep(min=min, max=max)

    def forward(self, x: Tensor) -> Tensor:
        return F.hardtanh(x, self._min, self._max)


class Softplus(_Activation):
    """Applies `softplus`."""

    def __init__(self, beta: float = 1, threshold: float = 20, name: str | None = None) -> None:
        super().__init__(name)
        self._keep(beta=beta, threshold=threshold)

    def forward(self, x: Tensor) -> Tensor:
        return F.softplus(x, self._beta, self._threshold)


class Softshrink(_Activation):
    """Applies `softshrink`."""

    def __init__(self, threshold: float = 0.5, name: str | None = None) -> None:
        super().__init__(name)
        self._keep(threshold=threshold)

    def forward(self, x: Tensor) -> Tensor:
        return F.softshrink(x, self._threshold)


class Hardshrink(_Activation):
    """Applies `hardshrink`."""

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
    """Applies `thresholded_relu`."""

    def __init__(self, threshold: float = 1.0, value: float = 0.0, name: str | None = None) -> None:
        super().__init__(name)
        self._keep(threshold=threshold, value=value)

    def forward(self, x: Tensor) -> Tensor:
        return F.thresholded_relu(x, self._threshold, self._value)


class GLU(_Activation):
    """Applies `glu`."""

    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__(name)
        self._keep(axis=axis)

    def forward(self, x: Tensor) -> Tensor:
        return F.glu(x, self._axis)


class Maxout(_Activation):
    """Applies `maxout`."""

    def __init__(self, groups: int, axis: int = 1, name: str | None = None) -> None:
        super().__init__(name)
        self._keep(groups=groups, axis=axis)

    def forward(self, x: Tensor) -> Tensor:
        return F.maxout(x, self._groups, self._axis)


class Softmax(_Activation):
    """Applies `softmax`."""

    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__(name)
        self._keep(axis=axis)

    def forward(self, x: Tensor) -> Tensor:
        return F.softmax(x, self._axis)


class Softmax2D(_Activation):
    """Applies `softmax` to the channels of an image, or of a batch of them."""

    def forward(self, x: Tensor) -> Tensor:
        shape_of("Softmax2D", x, 3, 4)
        return F.softmax(x, -3)


class LogSoftmax(_Activation):
    """Applies `log_softmax`."""

    def __init__(self, axis: int = -1, name: str | None = None) -> None:
        super().__init__(name)
        self._keep(axis=axis)

    def forward(self, x: Tensor) -> Tensor:
        return F.log_softmax(x, self._axis)


SiLU = Silu
