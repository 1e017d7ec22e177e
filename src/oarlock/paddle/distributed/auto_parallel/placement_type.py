"""How a tensor lies along one axis of a mesh."""

from __future__ import annotations

import enum
import itertools
import operator
from collections.abc import Sequence
from dataclasses import dataclass

from oarlock.paddle.distributed.auto_parallel.process_mesh import ProcessMesh
from oarlock.sharding.layouts import Layout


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


def to_placements(
    dim_map: Sequence[int], mesh: ProcessMesh, partial_idx: Sequence[int] = ()
) -> list[Placement]:
    """From the mesh's axis that cuts each axis of a tensor, or -1, and the mesh's partial axes."""
    splits = Layout.of_mapping(mesh._mesh, dim_map).splits
    return [
        Partial() if by in partial_idx else Replicate() if axis is None else Shard(axis)
        for by, axis in enumerate(splits)
    ]


def to_dim_map(placements: Sequence[Placement], tensor_dims: int) -> tuple[list[int], dict[int, ReduceType]]:
    """The mesh's axis that cuts each axis of a tensor, or -1, and how each partial axis combines."""
    mapping = [-1] * tensor_dims
    for by, placement in enumerate(placements):
        if isinstance(placement, Shard):
            if mapping[placement.get_dim()] >= 0:
                raise ValueError(f"to_dim_map: {list(placements)} cuts one axis twice")
            mapping[placement.get_dim()] = by
    return mapping, {by: x.reduce_type() for by, x in enumerate(placements) if isinstance(x, Partial)}


def check_placements_equal(this: Sequence[Placement], that: Sequence[Placement]) -> bool:
    """Whether they say the same. An axis that one of them leaves out holds replicas."""
    return all(x == y for x, y in itertools.zip_longest(this, that, fillvalue=Replicate()))
