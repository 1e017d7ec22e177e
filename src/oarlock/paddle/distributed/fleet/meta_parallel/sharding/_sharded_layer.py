"""What the models of sharding's second and third stages share."""

from __future__ import annotations

from typing import Any

from oarlock.distributed import collectives
from oarlock.paddle.distributed.communication.group import Group, _get_global_group
from oarlock.paddle.distributed.fleet._wrapped_layer import WrappedLayer
from oarlock.paddle.nn.layer.layers import Layer
from oarlock.runtime.tensor import views


class ShardedLayer(WrappedLayer):
    """What it lacks is looked up in the layer that it holds."""

    def __init__(self, layer: Layer, group: Group | None, dp_group: Group | None, sync_buffers: bool) -> None:
        super().__init__(layer)
        self._group, self._dp_group, self._sync_buffers = group or _get_global_group(), dp_group, sync_buffers

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        for group in filter(None, [self._group, self._dp_group]) if self._sync_buffers else ():
            for buffer in self._layers.buffers():
                views.reset(
                    buffer, collectives.broadcast(buffer, group.ranks, group.ranks[0]), "sync_buffers"
                )
        return self._layers(*inputs, **kwargs)

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            if name == "_layers":
                raise
        return self._layers if name == "_layer" else getattr(self._layers, name)
