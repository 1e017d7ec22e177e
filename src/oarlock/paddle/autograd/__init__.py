"""Gradients."""

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.autograd._backward import backward, grad
from oarlock.paddle.autograd._modes import enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from oarlock.paddle.autograd.py_layer import PyLayer, PyLayerContext

__all__ = [
    "PyLayer", "PyLayerContext", "backward", "enable_grad", "grad", "is_grad_enabled", "no_grad",
    "set_grad_enabled", "Function",
]  # fmt: skip

Function = PyLayer

__getattr__ = attribute_reader(
    __name__,
    hessian="autograd._derivatives",
    jacobian="autograd._derivatives",
    saved_tensors_hooks="autograd._saved_tensors",
)
