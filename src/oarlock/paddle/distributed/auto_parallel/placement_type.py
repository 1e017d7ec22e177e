"""How a tensor lies along one axis of a mesh."""

from __future__ import annotations

import enum
import operator
from dataclasses import dataclass


class ReduceType(enum.Enum):
    """How partial values combine."""

    kRedSum, kRedMax, kRedMin, kRedProd, kRedAvg = "sum", "max", "min", "prod", "avg"


class Placement:
    """The base of `Shard`, `Replicate` and `Partial`."""

    def is_shard(self, dim: int | None = None) -> bool:
        """Whether it cuts that axis of the tensor, or any."""
        return isinstance(self, Shard) and dim in (None, self.dim)

    def is_replicated(self) -> bool:
        """Whether the ranks hold the same."""
        return isinstance(self, Replicate)

    def is_partial(self) -> bool:
        """Whether the ranks' values have yet to be combined."""
        return isinstance(self, Partial)


@dataclass(frozen=True)
class Shard(Placement):
    """That axis of the tensor is cut. Sizes are rounded up, so 10 over 4 ranks is 3, 3, 3, 1."""

    dim: int

    def get_dim(self) -> int:
        """The axis of the tensor."""
        return operator.index(self.dim)


@dataclass(frozen=True)
class Replicate(Placement):
    """Every rank holds the same."""


class Partial(Placement):
    """The value is the sum, or another combination, of what the ranks hold."""

    def __init__(self, reduce_type: ReduceType = ReduceType.kRedSum) -> None:
        self._type = ReduceType(reduce_type)

    def reduce_type(self) -> ReduceType:
        """How the values combine."""
        return self._type

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Partial) and other._type is self._type

    def __hash__(self) -> int:
        return hash(self._type)

    def __repr__(self) -> str:
        return f"Partial(reduce_type={self._type.value.upper()})"
