"""Parameters: tensors that belong to a model."""

from __future__ import annotations

from typing import Any

from oarlock.paddle._tensor import Tensor
from oarlock.runtime.dispatch import value_of
from oarlock.runtime.variables import holding


class Parameter(Tensor):
    """A tensor that a layer owns and an optimizer updates."""

    _is_parameter = True
    persistable = True

    def __init__(
        self,
        value: Tensor,
        name: str,
        trainable: bool = True,
        learning_rate: float = 1.0,
        regularizer: Any = None,
        need_clip: bool = True,
    ) -> None:
        self._cell = holding(value_of(value))._cell
        self._tracked = trainable
        self.name = name
        self.optimize_attr = {"learning_rate": learning_rate}
        self.regularizer = regularizer
        self.need_clip = need_clip

    @property
    def trainable(self) -> bool:
        return not self.stop_gradient

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        self.stop_gradient = not trainable
