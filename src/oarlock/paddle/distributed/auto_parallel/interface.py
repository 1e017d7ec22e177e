"""The older way to mark a model, in place, which `fleet.auto` offers."""

from __future__ import annotations

import math
from collections.abc import Sequence

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distributed.auto_parallel import api
from oarlock.paddle.distributed.auto_parallel.placement_type import to_placements
from oarlock.paddle.distributed.auto_parallel.process_mesh import ProcessMesh, get_mesh, set_mesh
from oarlock.runtime.tensor import views


def shard_tensor(
    x: Tensor, process_mesh: ProcessMesh | None = None, shard_spec: Sequence[str | None] | None = None
) -> Tensor:
    """Shards `x` itself. `shard_spec` names the mesh's axis that cuts each of its axes, or has None."""
    if (mesh := process_mesh or get_mesh()) is None:
        raise ValueError("shard_tensor: needs a mesh, or an earlier set_mesh")
    if shard_spec is not None and len(shard_spec) != x.ndim:
        raise ValueError(f"shard_tensor: {list(shard_spec)} does not fit shape {list(x.shape)}")
    placements = to_placements(api.DistAttr(mesh, shard_spec or []).dims_mapping, mesh)
    if x.is_leaf:
        api.shard_in_place(x, mesh, placements)
    else:
        views.become(x, api.reshard(x, mesh, placements))
    return x


def create_mesh(mesh_dims: Sequence[tuple[str, int]]) -> ProcessMesh:
    """Arranges the first ranks along axes of those names and sizes, and keeps that for `get_mesh`."""
    names, shape = zip(*mesh_dims)
    set_mesh(mesh := ProcessMesh(None, names, shape, range(math.prod(shape))))
    return mesh


__getattr__ = attribute_reader(__name__)
