"""Running the tape backwards, and watching the gradients pass."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from oarlock.paddle._core.arguments import tensors_of
from oarlock.paddle._core.call import reshaped
from oarlock.paddle._core.nests import listed
from oarlock.paddle._core.publish import method
from oarlock.paddle._tensor import BadValueError, Tensor
from oarlock.runtime.tensor import tape
from oarlock.runtime.tensor.base import Hooks

_Tensors = Tensor | Sequence[Tensor]
_Seeds = Tensor | Sequence[Tensor | None] | None


def _listed(name: str, tensors: _Tensors) -> list[Tensor]:
    return tensors_of(name, tensors if isinstance(tensors, list | tuple) else [tensors])


def _seeds(name: str, seeds: _Seeds, outputs: Sequence[Tensor]) -> list[Tensor | None]:
    """As in Paddle, one number may have any shape."""
    count = len(outputs)
    found: list[Any] = (
        list(seeds) if isinstance(seeds, list | tuple) else [None] * count if seeds is None else [seeds]
    )
    if len(found) != count or not all(seed is None or isinstance(seed, Tensor) for seed in found):
        raise BadValueError(f"{name}: needs a tensor or None as the gradient of each of the {count} outputs")
    return [
        reshaped(seed, *y._shape) if seed is not None and seed._type.size == y._type.size == 1 else seed
        for seed, y in zip(found, outputs)
    ]


def backward(tensors: _Tensors, grad_tensors: _Seeds = None, retain_graph: bool = False) -> None:
    """Adds to the `grad` of every leaf that the tensors depend on. Their own gradients default to ones."""
    outputs = _listed("backward", tensors)
    tape.backward(outputs, _seeds("backward", grad_tensors, outputs), bool(retain_graph))


def grad(
    outputs: _Tensors,
    inputs: _Tensors,
    grad_outputs: _Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool = False,
    no_grad_vars: _Tensors | set[Tensor] | None = None,
) -> list[Any]:
    """A list with the gradient of the outputs for each input. It leaves every tensor's `grad` alone.

    - `grad_outputs` weighs each output, and defaults to ones: the gradient is that of
      `sum(output * grad_output)`.
    - `create_graph` gives the results gradients of their own.
    - As in Paddle, the history is kept for another pass, whatever `retain_graph` says.
    - `allow_unused` gives None, not an error, for an input that does not lead to the outputs.
    - No gradient flows through `no_grad_vars`.

    >>> x = paddle.to_tensor(2.0, stop_gradient=False)
    >>> (slope,) = paddle.grad(x * x * x, x, create_graph=True)
    >>> slope.item(), paddle.grad(slope, x)[0].item()
    (12.0, 12.0)
    """
    if not only_inputs:
        raise BadValueError("grad: only_inputs must be true; use backward() for all the leaves")
    results, sources = _listed("grad", outputs), _listed("grad", inputs)
    stops = list(no_grad_vars) if isinstance(no_grad_vars, set) else listed(no_grad_vars)
    blocked = stops and tensors_of("grad", stops)
    found = tape.gradients(
        results,
        _seeds("grad", grad_outputs, results),
        sources,
        retain=True,
        create_graph=create_graph,
        blocked=blocked,
    )
    for position, gradient in enumerate(found):
        if gradient is None and not allow_unused:
            why = (
                "has stop_gradient set" if sources[position].stop_gradient else "does not lead to the outputs"
            )
            raise BadValueError(f"grad: input {position} {why}; pass allow_unused=True to get None for it")
    return found


_hook_numbers = itertools.count()


class HookHandle:
    """The handle of a gradient hook."""

    def __init__(self, hooks: Hooks) -> None:
        self._hooks, self._key = hooks, object()

    def remove(self) -> bool:
        """Takes the hook off, and says whether it was still on."""
        return self._hooks.pop(self._key, None) is not None


@method
def register_hook(x: Tensor, hook: Callable[[Tensor], Tensor | None]) -> HookHandle:
    """Calls `hook` with this tensor's gradient. What it returns replaces that gradient."""
    if x.stop_gradient:
        raise RuntimeError("register_hook: this tensor has stop_gradient set, so it gets no gradient")
    handle = HookHandle(tape.hooks_of(x))
    handle._hooks[handle._key] = hook
    return handle


@method
def _register_grad_hook(x: Tensor, hook: Callable[[Tensor], Tensor | None]) -> int:
    """`register_hook`, with a number in place of the handle."""
    tape.hooks_of(x)[number := next(_hook_numbers)] = hook
    return number


@method
def _remove_grad_hook(x: Tensor, hook_id: int) -> bool:
    """Takes that hook off, and says whether it was still on."""
    return tape.hooks_of(x).pop(hook_id, None) is not None


def _listen(listener: Callable[[tape.Reach], None]) -> None:
    """It is called after each backward pass, for as long as something else holds it."""
    tape.listeners[id(listener)] = listener


@method
def _register_backward_hook(x: Tensor, hook: Callable[[], object]) -> None:
    """Calls `hook` at the end of each backward pass that has added to this leaf's gradient."""
    if x.stop_gradient or not x.is_leaf:
        raise BadValueError("_register_backward_hook: needs a leaf that gets a gradient")
    leaf = id(x)

    def listener(reach: tape.Reach) -> None:
        if leaf in reach.leaves:
            hook()

    vars(x).setdefault("_listeners", []).append(listener)
    _listen(listener)


_final_hooks: list[Callable[[], object]] = []


def add_backward_final_hook(hook: Callable[[], object]) -> None:
    """Calls `hook` once, at the end of the next backward pass."""
    _final_hooks.append(hook)
    _listen(_run_final_hooks)


def _run_final_hooks(reach: tape.Reach) -> None:
    while _final_hooks:
        _final_hooks.pop(0)()


@method
def retain_grads(x: Tensor) -> None:
    """Makes `backward` keep the gradient of a tensor that is not a leaf."""
    reference = weakref.ref(x)

    def keep(gradient: Tensor) -> None:
        if (tensor := reference()) is not None:
            tape.accumulate(tensor, gradient)

    if not x.is_leaf:
        tape.hooks_of(x)[retain_grads] = keep


@method
def gradient(x: Tensor) -> Any:
    """`grad` as an array, or None."""
    return None if x.grad is None else x.grad.numpy()


def _backward_method(x: Tensor, grad_tensor: Tensor | None = None, retain_graph: bool = False) -> None:
    """Adds this tensor's gradient to the `grad` of every leaf that it depends on."""
    backward([x], [grad_tensor], retain_graph)


Tensor.backward = _backward_method  # type: ignore[attr-defined]
