"""Random orthogonal matrices (Saxe et al., 2014)."""

from __future__ import annotations

import math

from oarlock.graph import DType, dtypes
from oarlock.paddle._core.call import reshaped
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.initializer._drawing import Shape, drawn_normal
from oarlock.paddle.nn.initializer.initializer import Initializer
from oarlock.paddle.tensor._decompositions import qr


class Orthogonal(Initializer):
    """Orthonormal rows or columns, whichever are fewer, times `gain`. Axes after the first count as one."""

    def __init__(self, gain: float = 1.0, name: str | None = None) -> None:
        self._gain = gain

    def _values(self, shape: Shape, dtype: DType) -> Tensor:
        if len(shape) < 2:
            raise ValueError(f"Orthogonal: needs at least two axes, not shape {list(shape)}")
        rows, columns = shape[0], math.prod(shape[1:])
        q, r = qr(drawn_normal((max(rows, columns), min(rows, columns)), dtypes.accumulator(dtype), 0, 1))
        q = q * r.diagonal().sign() * self._gain  # the signs make every such matrix equally likely
        return reshaped(q.T if rows < columns else q, *shape)
