"""Steps whose gradient the program writes itself."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from oarlock.paddle._core.call import converted
from oarlock.paddle._tensor import Tensor
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.base import Edge, TapeNode, TensorBase, edge_of, wrap
from oarlock.runtime.tensor.dispatch import filled, value_of

__all__ = ["PyLayer", "PyLayerContext"]


class PyLayerContext:
    """Carries whatever `forward` wants `backward` to have."""

    _saved: tuple[Callable[[], Any], ...] = ()
    _constant: tuple[Tensor, ...] = ()
    _materialize = True

    def save_for_backward(self, *tensors: Any) -> None:
        """Keeps the tensors as they are now."""
        self._saved = tuple(map(_kept, tensors))

    def saved_tensor(self) -> tuple[Any, ...]:
        """What `save_for_backward` was given."""
        return tuple(restore() for restore in self._saved)

    def mark_non_differentiable(self, *args: Tensor) -> None:
        """Says that these results have no gradient."""
        self._constant = args

    def mark_not_inplace(self, *args: Tensor) -> None:
        """Says that returning these inputs does not write to them, which holds for every result here."""

    def set_materialize_grads(self, value: bool) -> None:
        """Whether `backward` gets zeros, or else None, for a result that was not used."""
        self._materialize = value


def snapshot(x: TensorBase) -> TensorBase:
    # A leaf is kept itself, since `backward` may ask for its gradient or write to it.
    return x if x._tracked and x._edge is None else wrap(value_of(x), edge_of(x) if x._tracked else None)


def _kept(item: Any) -> Callable[[], Any]:
    saved_tensor_hook = state.thread.dispatch.saved_tensor_hook
    if saved_tensor_hook is None or not isinstance(item, Tensor):
        held = snapshot(item) if isinstance(item, Tensor) else item
        return lambda: held
    restore, edge = saved_tensor_hook(value_of(item)), edge_of(item) if item._tracked else None
    return lambda: wrap(restore(), edge)


def _flat(items: Sequence[Any]) -> list[Any]:
    return [part for item in items for part in (item if _is_tensor_list(item) else [item])]


def _is_tensor_list(item: Any) -> bool:
    return isinstance(item, list | tuple) and any(isinstance(part, Tensor) for part in item)


class _Node(TapeNode):
    may_nest = True

    def __init__(
        self, layer: type[PyLayer], context: PyLayerContext, inputs: list[Tensor], outputs: list[Tensor]
    ) -> None:
        edges: list[Edge | None] = [
            edge_of(x) if not x.stop_gradient and x.dtype.differentiable else None for x in inputs
        ]
        super().__init__(edges, [y._type for y in outputs])
        self.layer, self.inputs = layer, [x._type for x in inputs]
        self.context: PyLayerContext | None = context
        self.groups: list[int | None] = []  # for each argument of `backward`, the length of its list

    def name(self) -> str:
        return f"GradNodePyLayer_{self.layer.__name__}_backward"

    def backward(
        self, given: Sequence[TensorBase | None], wanted: tuple[bool, ...]
    ) -> list[TensorBase | None]:
        name = f"{self.layer.__name__}.backward"
        if self.context is None:
            raise RuntimeError(f"{name}: an earlier backward pass freed this graph; pass retain_graph=True")
        blank = self.context._materialize
        seeds = (
            snapshot(by) if by is not None else filled(0, type) if blank else None
            for by, type in zip(given, self.types)
        )
        arguments = [next(seeds) if n is None else [next(seeds) for _ in range(n)] for n in self.groups]
        returned = self.layer.backward(self.context, *arguments)
        found = _flat(returned if isinstance(returned, list | tuple) else [returned])
        while len(found) > len(self.inputs) and found[-1] is None:
            found.pop()
        if not any(wanted[len(found) :]):  # the last inputs need no gradient, so theirs may be left out
            found += [None] * (len(self.inputs) - len(found))
        if len(found) != len(self.inputs):
            raise ValueError(f"{name} gave {len(found)} gradients for {len(self.inputs)} tensor inputs")
        for position, (by, type, want) in enumerate(zip(found, self.inputs, wanted)):
            if want and by is not None:
                if not isinstance(by, Tensor) or by._shape != type.shape:
                    raise ValueError(f"{name}: gradient {position} must be None or a {type} tensor")
                found[position] = converted(by, type.dtype)
        return found

    def release(self) -> None:
        self.context = None


class PyLayer:
    """Subclass it with static `forward(ctx, ...)` and `backward(ctx, *gradients)`, and call `apply`.

    `backward` gets a gradient for each tensor result, and returns one for each tensor argument.
    """

    @staticmethod
    def forward(ctx: PyLayerContext, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("a PyLayer must define forward")

    @staticmethod
    def backward(ctx: PyLayerContext, *args: Any) -> Any:
        raise NotImplementedError("a PyLayer must define backward")

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        """Runs `forward`, and puts `backward` on the tape."""
        inputs = [x for x in _flat([*args, *kwargs.values()]) if isinstance(x, Tensor)]
        tracked = state.thread.grad_enabled and not all(x.stop_gradient for x in inputs)
        context = PyLayerContext()
        with state.grad_mode(False):
            returned = cls.forward(context, *args, **kwargs)
        if not tracked:
            return returned
        results = list(returned) if isinstance(returned, list | tuple) else [returned]
        node = _Node(cls, context, inputs, [y for y in _flat(results) if isinstance(y, Tensor)])
        positions = iter(range(len(node.types)))

        def attached(y: Any) -> Any:
            if _is_tensor_list(y):
                return type(y)(map(attached, y))
            if not isinstance(y, Tensor):
                return y
            edge = node, next(positions)
            constant = not y.dtype.differentiable or any(y is other for other in context._constant)
            return wrap(value_of(y), None if constant else edge)

        for y in results:
            if isinstance(y, Tensor) or _is_tensor_list(y):
                node.groups.append(None if isinstance(y, Tensor) else sum(isinstance(n, Tensor) for n in y))
        results = [attached(y) for y in results]
        if isinstance(returned, tuple):
            return tuple(results)
        return results if isinstance(returned, list) else results[0]
