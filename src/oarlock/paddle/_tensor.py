"""The Tensor class: its state, and its ways out to Python. `tensor/_methods.py` adds the mathematics."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from oarlock.graph import DType, TensorType, dtypes
from oarlock.runtime import views
from oarlock.runtime.dispatch import filled, from_array, value_of
from oarlock.runtime.variables import Variable


class Tensor(Variable):
    """An array with a dtype, which can carry gradients."""

    __array_priority__ = 100
    __hash__ = object.__hash__

    @property
    def _type(self) -> TensorType:
        return self._cell.value.type

    @property
    def _shape(self) -> tuple[int, ...]:
        return self._cell.value.type.shape  # type: ignore[return-value]

    @property
    def shape(self) -> list[int]:
        return list(self._shape)

    @property
    def dtype(self) -> DType:
        return self._cell.value.type.dtype

    @property
    def ndim(self) -> int:
        return len(self._cell.value.type.shape)

    @property
    def stop_gradient(self) -> bool:
        value_of(self)
        return not self._tracked

    @stop_gradient.setter
    def stop_gradient(self, stop: bool) -> None:
        views.set_tracked(self, not stop)

    @property
    def grad(self) -> Tensor | None:
        """The accumulated gradient, or None if there has been none."""
        if self._grad_cleared:
            self._grad, self._grad_cleared = filled(0, self._type), False
        return self._grad  # type: ignore[return-value]

    def clear_grad(self, set_to_zero: bool = True) -> None:
        """Sets an existing gradient to zeros, or else to None."""
        self._grad_cleared = set_to_zero and (self._grad_cleared or self._grad is not None)
        self._grad = None

    def numpy(self) -> NDArray[Any]:
        """A copy of the elements. As in Paddle, bfloat16 comes out as its bits, in uint16."""
        array = value_of(self).to_numpy()
        return array.view(np.uint16) if self.dtype is dtypes.bfloat16 else array

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


Variable._result_class = Tensor


def tensor_from_array(array: NDArray[Any]) -> Tensor:
    """A tensor with a copy of an array, whose dtype must be one of ours."""
    return from_array(array)  # type: ignore[return-value]
