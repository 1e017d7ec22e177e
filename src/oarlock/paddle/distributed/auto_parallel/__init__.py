"""Tensors that are sharded over a mesh of ranks."""

from oarlock.paddle._core.missing import attribute_reader

_HOMES = {
    "Engine": "hapi._engine",
    "Strategy": "distributed.auto_parallel.strategy",
    **dict.fromkeys(["create_mesh", "shard_tensor"], "distributed.auto_parallel.interface"),
    **dict.fromkeys(["ProcessMesh", "get_mesh", "set_mesh"], "distributed.auto_parallel.process_mesh"),
}

__getattr__ = attribute_reader(__name__, **_HOMES)
