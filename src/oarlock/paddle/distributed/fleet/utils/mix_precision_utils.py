"""Master gradients: each parameter's add up in float32, as its `main_grad`, and its `grad` stays None."""

from __future__ import annotations

from oarlock.graph import dtypes
from oarlock.paddle._core.dtypes import DTypeLike
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.amp.grad_scaler import GradScaler
from oarlock.paddle.distributed.fleet._wrapped_layer import WrappedLayer
from oarlock.paddle.distributed.fleet._wrapped_optimizer import WrappedOptimizer
from oarlock.paddle.distributed.fleet.scaler import distributed_scaler
from oarlock.paddle.nn.layer.layers import Layer

__all__ = ["MixPrecisionLayer", "MixPrecisionOptimizer", "MixPrecisionScaler"]


class MixPrecisionLayer(WrappedLayer):
    """Gives the layer's parameters a `main_grad` for good, so a program need not keep this wrapper."""

    def __init__(self, layers: Layer, dtype: DTypeLike = "float16") -> None:
        super().__init__(layers, dtype)
        for x in layers.parameters():
            if not x._keeps_main_grad:
                x.clear_grad(False)
                x._keeps_main_grad, x._grad_widened = True, dtypes.accumulator(x.dtype) is not x.dtype


class MixPrecisionOptimizer(WrappedOptimizer):
    """Steps with each parameter's `main_grad`."""

    def step(self) -> None:
        """Updates each trainable parameter that has a `main_grad`."""
        self._inner_opt.apply_gradients([(x, x.main_grad) for x in self._parameter_list if x._tracked])


def MixPrecisionScaler(scaler: GradScaler) -> GradScaler:
    """`distributed_scaler`, since every scaler unscales master gradients."""
    return distributed_scaler(scaler)


__getattr__ = attribute_reader(__name__)
