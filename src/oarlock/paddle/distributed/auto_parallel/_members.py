"""The members of `Tensor` that concern sharding."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from oarlock.distributed import pieces
from oarlock.distributed.sharded import Sharded
from oarlock.paddle._tensor import Tensor, tensor_from_array
from oarlock.paddle.distributed.auto_parallel.api import _layout, shard_tensor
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
    if not isinstance(value := value_of(x), Sharded) or not value.is_visible:
        return None
    mesh = value.layout.mesh
    return ProcessMesh(None, mesh.names, mesh.shape, mesh.ranks)


def placements_of(x: Tensor) -> list[Placement] | None:
    if not isinstance(value := value_of(x), Sharded) or not value.is_visible:
        return None
    return [
        Partial(ReduceType(fold)) if fold else Replicate() if axis is None else Shard(axis)
        for axis, fold in zip(value.layout.splits, value.partials)
    ]


def local_value(x: Tensor) -> Any:
    if not isinstance(value := value_of(x), Sharded):
        raise ValueError("only a sharded tensor has a local value")
    if value.piece is None:
        return tensor_from_array(np.empty((0,) * max(x.ndim, 1), x.dtype.numpy))
    return pieces.alias(x)


def piece_count(x: Tensor) -> int:
    if not isinstance(value := value_of(x), Sharded) or not value.is_visible:
        raise ValueError("only a sharded tensor has shards")
    return math.prod(map(value.layout.ways, range(x.ndim)))


def constructed(x: Tensor, mesh: ProcessMesh, placements: Any, dims: Sequence[int] | None) -> Any:
    """With `dims`, which is the whole shape, `x` is this rank's piece."""
    given = [placements] if isinstance(placements, Placement) else placements or []
    if dims is None:
        return shard_tensor(x, mesh, given)
    return pieces.joined(x, *_layout("Tensor", x, mesh, given), shape=tuple(dims))
