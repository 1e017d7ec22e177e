"""Steps of a program that its author writes: the gradient, or the whole step in Python."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oarlock.graph import Dim, DType, Primitive, Shape, TensorType
from oarlock.paddle._core.arguments import Name
from oarlock.paddle._core.call import call_many
from oarlock.paddle._core.nests import listed
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.autograd.py_layer import PyLayer
from oarlock.runtime.tensor import state, views

_Function = Callable[..., Any]


def static_pylayer(
    forward_fn: _Function, inputs: Sequence[Tensor], backward_fn: _Function | None = None, name: Name = None
) -> Any:
    """`forward_fn(*inputs)`. Only a `backward_fn` takes its results' gradients on to its inputs."""
    if backward_fn is None:
        with state.grad_mode(False):
            return forward_fn(*inputs)

    steps = {
        "forward": lambda _, *given: forward_fn(*given),
        "backward": lambda _, *given: backward_fn(*given),
    }
    layer: Any = type("static_pylayer", (PyLayer,), steps)
    return layer.apply(*inputs)


def _declared(*operands: Any, function: _Function, shapes: tuple[Shape, ...], dtypes: Sequence[DType]) -> Any:
    return tuple(map(TensorType, dtypes, shapes))


def _called(*arrays: Any, function: _Function, shapes: Sequence[Any], dtypes: Sequence[DType]) -> list[Any]:
    returned = listed(function(*map(np.array, arrays))) or [None] * len(shapes)
    results = [np.zeros(shape) if y is None else np.asarray(y) for y, shape in zip(returned, shapes)]
    if (found := [y.shape for y in results]) != list(shapes):
        raise ValueError(f"py_func: the function must give the shapes {list(shapes)}, but gave {found}")
    return [y.astype(dtype.numpy) for y, dtype in zip(results, dtypes)]


# It is not registered: no device can be checked on it, and no file can hold it.
_PY_FUNC = Primitive("py_func", _declared, _called, host=True, effect=True)


def _python(function: _Function, operands: Sequence[Tensor], types: Sequence[TensorType]) -> list[Tensor]:
    shapes, dtypes = tuple(type.shape for type in types), tuple(type.dtype for type in types)
    return call_many(_PY_FUNC, *operands, function=function, shapes=shapes, dtypes=dtypes)


def py_func(
    func: _Function, x: Any, out: Any, backward_func: _Function | None = None,
    skip_vars_in_backward_input: Any = None,
) -> Any:  # fmt: skip
    """Writes `func` of the arrays of `x` into `out`, whose unknown sizes are those of the first input's axes.

    `backward_func` gets `x` and `out`, less those to skip, and then the gradients of `out`.
    """
    inputs, targets = listed(x), listed(out)
    skipped = {id(z) for z in listed(skip_vars_in_backward_input)}
    types = [
        TensorType(
            y.dtype, tuple(inputs[0]._shape[n] if isinstance(s, Dim) else s for n, s in enumerate(y._shape))
        )
        for y in targets
    ]
    results: list[Tensor] = []

    def forward(*given: Tensor) -> list[Tensor]:
        results.extend(_python(func, given, types))
        return results

    def backward(*gradients: Tensor) -> list[Tensor]:
        assert backward_func is not None
        seen = [z for z, own in zip([*inputs, *results], [*inputs, *targets]) if id(own) not in skipped]
        return _python(backward_func, [*seen, *gradients], [z._type for z in inputs])

    for target, result in zip(targets, static_pylayer(forward, inputs, backward_func and backward)):
        views.become(target, result)
    return out
