"""The step of the tape for a write that keeps nothing of what a tensor held."""

from __future__ import annotations

from collections.abc import Sequence

from oarlock.runtime.tensor.base import Edge, TapeNode, TensorBase, edge_of, wrap
from oarlock.runtime.tensor.dispatch import filled, value_of


def _is_open(edge: Edge | None) -> bool:
    return edge is not None and not (isinstance(edge, tuple) and edge[0].is_released())


class _Overwrite(TapeNode):
    """Its edges lead to the new contents and to the former ones."""

    _released = False

    def backward(
        self, given: Sequence[TensorBase | None], wanted: tuple[bool, ...]
    ) -> list[TensorBase | None]:
        (gradient,) = given
        # A state that is reset at each step of training has a history that the step before has freed.
        sends_zeros = wanted[1] and _is_open(self.edges[1])
        return [gradient, filled(0, self.types[0], gradient) if sends_zeros else None]

    def release(self) -> None:
        self._released = True

    def is_released(self) -> bool:
        return self._released


def replacing(former: TensorBase, new: TensorBase) -> TensorBase:
    """`new`, with a history in which `former` gets a gradient of zeros."""
    value = value_of(new)
    if not value.type.dtype.differentiable:
        return new
    history: Edge | None = edge_of(former)
    node = history[0] if isinstance(history, tuple) else None
    if isinstance(node, _Overwrite) and node.edges[0] is None and not node.hooks:
        history = node.edges[1]  # so that filling a tensor again and again makes no chain
    edges = [edge_of(new) if new._tracked else None, history if _is_open(history) else None]
    return wrap(value, (_Overwrite(edges, [value.type]), 0))
