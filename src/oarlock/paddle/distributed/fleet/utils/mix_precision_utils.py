"""Master gradients: each parameter's add up in float32, as its `main_grad`, and its `grad` stays None."""

from __future__ import annotations

from typing import Any

from oarlock.graph import dtypes
from oarlock.paddle._core.call import converted
from oarlock.paddle._core.dtypes import DTypeLike
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distributed.fleet._model_group import checked_group
from oarlock.paddle.distributed.fleet._wrapped_optimizer import WrappedOptimizer
from oarlock.paddle.nn.layer.layers import Layer
from oarlock.paddle.tensor.creation import clone, zeros_like
from oarlock.runtime.tensor import tape

__all__ = ["MixPrecisionLayer", "MixPrecisionOptimizer"]


class _Collector:
    """After each backward pass, it moves the gradients of a layer's parameters into their `main_grad`."""

    def __init__(self, parameters: list[Any]) -> None:
        self._parameters = parameters
        tape.listeners[id(self)] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _Collector, (self._parameters,)

    def __call__(self, reach: tape.Reach) -> None:
        for x in self._parameters:
            if id(x) in reach.leaves and x.grad is not None:
                gradient = converted(x.grad, dtypes.accumulator(x.dtype))
                if x.main_grad is None:
                    x.main_grad = clone(gradient)
                else:
                    x.main_grad.add_(gradient)
                x.clear_grad(False)


class MixPrecisionLayer(Layer):
    """Gives the layer's parameters a `main_grad` for good, so a program need not keep this wrapper."""

    def __init__(self, layers: Layer, dtype: DTypeLike = "float16") -> None:
        super().__init__(dtype=dtype)
        checked_group("MixPrecisionLayer", None)
        self._layers = layers
        parameters: list[Any] = layers.parameters()
        for x in parameters:
            x.main_grad = getattr(x, "main_grad", None)
        vars(layers)["_main_grad_collector"] = _Collector(parameters)

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self._layers(*inputs, **kwargs)

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        """That of the wrapped layer."""
        return self._layers.state_dict(*args, **kwargs)

    def sharded_state_dict(self, structured_name_prefix: str = "") -> Any:
        """That of the wrapped layer."""
        return self._layers.sharded_state_dict(structured_name_prefix)

    def set_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        """That of the wrapped layer."""
        return self._layers.set_state_dict(*args, **kwargs)


class MixPrecisionOptimizer(WrappedOptimizer):
    """Steps with each parameter's `main_grad`."""

    def _main_gradients(self) -> list[tuple[Any, Tensor]]:
        return [(x, x.main_grad) for x in self._parameter_list if x._tracked and x.main_grad is not None]

    def step(self) -> None:
        """Updates each trainable parameter that has a `main_grad`."""
        self._inner_opt.apply_gradients(self._main_gradients())

    def clear_grad(self, set_to_zero: bool = True) -> None:
        """Sets each `main_grad` to zeros, or else to None."""
        for x, gradient in self._main_gradients():
            x.main_grad = zeros_like(gradient) if set_to_zero else None


__getattr__ = attribute_reader(__name__)
