"""Cutting a layer's weights over a job of one rank, whose share is the whole."""

from __future__ import annotations

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.distributed.auto_parallel.process_mesh import ProcessMesh
from oarlock.paddle.distributed.fleet._model_group import checked_group
from oarlock.paddle.nn.layer.layers import Layer


def fully_shard(module: Layer, mesh: ProcessMesh | None = None) -> Layer:
    """The layer, with each rank holding its share of the weights."""
    checked_group("fully_shard", None)
    return module


__getattr__ = attribute_reader(__name__)
