"""Derivatives of functions. Each takes the function and the point: a tensor, or a sequence of arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.autograd import _derivatives
from oarlock.paddle.autograd._backward import _listed
from oarlock.paddle.autograd._derivatives import gradients, joined, require_scalar
from oarlock.paddle.tensor.creation import zeros_like
from oarlock.runtime.tensor.state import grad_mode

__all__ = ["Hessian", "Jacobian", "jvp", "vjp"]


def _like(nest: Any, found: list[Tensor]) -> Any:
    return tuple(found) if isinstance(nest, list | tuple) else found[0]


def _variable(x: Tensor) -> Tensor:
    """A tensor of its own, in case one is given twice. Gradients still reach the original."""
    own: Tensor = x.clone()
    own.stop_gradient = False
    return own


def _called(name: str, func: Callable[..., Any], xs: Any) -> tuple[list[Tensor], Any]:
    inputs = [_variable(x) for x in _listed(name, xs)]
    return inputs, func(*inputs)


def _directions(name: str, v: Any, like: list[Tensor]) -> list[Tensor] | None:
    if v is None:
        return None
    found, wanted = ([list(x.shape) for x in part] for part in (_listed(name, v), like))
    if found != wanted:
        raise ValueError(f"{name}: v must have the shapes {wanted}, not {found}")
    return _listed(name, v)


@grad_mode(True)
def vjp(func: Callable[..., Any], xs: Any, v: Any = None) -> tuple[Any, Any]:
    """The function's result, and `v` times its Jacobian. `v` is like the result, and by default ones."""
    inputs, result = _called("vjp", func, xs)
    outputs = _listed("vjp", result)
    return result, _like(xs, gradients(outputs, inputs, _directions("vjp", v, outputs)))


@grad_mode(True)
def jvp(func: Callable[..., Any], xs: Any, v: Any = None) -> tuple[Any, Any]:
    """The function's result, and its Jacobian times `v`. `v` is like `xs`, and by default ones."""
    inputs, result = _called("jvp", func, xs)
    outputs = _listed("jvp", result)
    # A gradient is linear in its seed, with the Jacobian's transpose as the matrix.
    seeds = [_variable(zeros_like(y)) for y in outputs]
    backward = gradients(outputs, inputs, seeds)
    return result, _like(result, gradients(backward, seeds, _directions("jvp", v, inputs)))


class Jacobian(_derivatives.Jacobian):
    """One matrix, or one for each sample, of all the function's outputs by all its inputs."""

    @grad_mode(True)
    def __init__(self, func: Callable[..., Any], xs: Any, is_batched: bool = False) -> None:
        inputs, result = _called(type(self).__name__, func, xs)
        outputs = self._differentiated(result, inputs, is_batched)
        super().__init__(joined(outputs, is_batched), inputs, is_batched, (True, True))
        self.shape = tuple(self.shape)

    def _differentiated(self, result: Any, inputs: list[Tensor], batched: bool) -> list[Tensor]:
        return _listed("Jacobian", result)


class Hessian(Jacobian):
    """The second derivatives of a function that gives one number, or one for each sample."""

    def _differentiated(self, result: Any, inputs: list[Tensor], batched: bool) -> list[Tensor]:
        require_scalar("Hessian", result, batched)
        return gradients([result], inputs)


__getattr__ = attribute_reader(__name__)
