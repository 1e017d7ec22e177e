"""What a sharded tensor tells of itself."""

from __future__ import annotations

from oarlock.distributed.sharded import Sharded
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distributed.auto_parallel.placement_type import (
    Partial,
    Placement,
    ReduceType,
    Replicate,
    Shard,
)
from oarlock.paddle.distributed.auto_parallel.process_mesh import ProcessMesh
from oarlock.runtime.tensor.dispatch import value_of


def mesh_of(x: Tensor) -> ProcessMesh | None:
    if not isinstance(value := value_of(x), Sharded):
        return None
    mesh = value.layout.mesh
    return ProcessMesh(None, mesh.names, mesh.shape, mesh.ranks)


def placements_of(x: Tensor) -> list[Placement] | None:
    if not isinstance(value := value_of(x), Sharded):
        return None
    return [
        Partial(ReduceType(fold)) if fold else Replicate() if axis is None else Shard(axis)
        for axis, fold in zip(value.layout.splits, value.partials)
    ]
