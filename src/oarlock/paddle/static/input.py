"""Descriptions of inputs whose sizes may be unknown."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from oarlock.graph import Dim, SizeScope, TensorType, dtypes
from oarlock.paddle._core.dtypes import DTypeLike, dtype_or_default
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._tensor import Tensor


class InputSpec:
    """A shape, a dtype and perhaps a name. A size of None or -1 may vary."""

    def __init__(
        self,
        shape: Sequence[Any],
        dtype: DTypeLike = "float32",
        name: str | None = None,
        stop_gradient: bool = False,
    ) -> None:
        if not isinstance(shape, list | tuple):
            raise TypeError(f"a shape must be a list or a tuple, not {type(shape).__name__}")
        self.shape = tuple(-1 if n is None or isinstance(n, Dim) else operator.index(n) for n in shape)
        if min(self.shape, default=0) < -1:
            raise ValueError(f"shape {list(shape)} has a size below -1")
        self.dtype, self.name, self.stop_gradient = dtype_or_default(dtype), name, stop_gradient

    @classmethod
    def from_tensor(cls, tensor: Tensor, name: str | None = None) -> InputSpec:
        """The description of this very tensor."""
        return cls(tensor._shape, tensor.dtype, name or tensor.name)

    @classmethod
    def from_numpy(cls, ndarray: Any, name: str | None = None) -> InputSpec:
        """The description of this very array."""
        return cls(ndarray.shape, dtypes.of(dtypes.from_bits(ndarray)), name)

    def batch(self, batch_size: int | Sequence[int]) -> InputSpec:
        """Puts a size in front of the shape."""
        (size,) = batch_size if isinstance(batch_size, Sequence) else (batch_size,)
        self.shape = (operator.index(size), *self.shape)
        return self

    def unbatch(self) -> InputSpec:
        """Takes the first size away."""
        if not self.shape:
            raise ValueError("unbatch: the shape has no axes")
        self.shape = self.shape[1:]
        return self

    def _type_in(self, scope: SizeScope) -> TensorType:
        return TensorType(self.dtype, tuple(scope.symbol() if size < 0 else size for size in self.shape))

    def __repr__(self) -> str:
        return f"InputSpec({', '.join(f'{name}={value}' for name, value in vars(self).items())})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, InputSpec) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype))


__getattr__ = attribute_reader(__name__)
