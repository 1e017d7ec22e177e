"""The model of sharding's third stage."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.distributed.communication.group import Group
from oarlock.paddle.distributed.fleet.meta_parallel.sharding._sharded_layer import ShardedLayer
from oarlock.paddle.distributed.fleet.meta_parallel.sharding.group_sharded_utils import _clip_whole_model
from oarlock.paddle.distributed.sharding._groups import refuse_offload, sharded_over
from oarlock.paddle.nn.layer.layers import Layer


class GroupShardedStage3(ShardedLayer):
    """`GroupShardedStage2` in which each rank holds only a share of each parameter, which keeps its shape.

    A parameter is gathered for each call that uses it, so all ranks must use the same ones in the same order.
    Those of the layers in `exclude_layer`, given by class name or `id`, stay whole. So do the smallest, up to
    `segment_size` elements each and a hundredth of the model in all.
    """

    def __init__(
        self, layer: Layer, optimizer: Any, group: Group | None = None, sync_buffers: bool = False,
        device: str = "gpu", segment_size: int = 2**20, pretrain_sync_models: bool = True,
        offload: bool = False, sync_comm: bool = False, dp_group: Group | None = None,
        exclude_layer: Sequence[str | int] | None = None,
    ) -> None:  # fmt: skip
        super().__init__(layer, group, dp_group, sync_buffers)
        refuse_offload("GroupShardedStage3", offload)
        _clip_whole_model(optimizer)
        excluded = [x for x in layer.sublayers(True) if {type(x).__name__, id(x)} & {*(exclude_layer or ())}]
        parameters = [*dict.fromkeys([*layer.parameters(), *optimizer._parameter_list])]
        equalized = [*parameters, *layer.buffers()] if pretrain_sync_models else []
        self._sharding = sharded_over(
            self._group, dp_group, parameters, 3, equalized, small_elements=segment_size,
            kept_whole={x for sublayer in excluded for x in sublayer.parameters()},
        )  # fmt: skip

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        self._sharding.cut_weights()
        return super().forward(*inputs, **kwargs)

    def get_all_parameters(self, convert2cpu: bool = False, with_freeze_param: bool = False) -> None:
        """Makes every parameter whole until the model's next call, so that one rank may save them."""
        self._sharding.gather_weights()

    def init_slice_param(self) -> None:
        """Readies the parameters for a checkpoint to be loaded into their shares."""
        self._sharding.cut_weights()

    def init_optimizer_for_slice_param(self) -> None:
        """Trainers call this before they load. An optimizer's state is cut whenever it is made."""

    align_param_to_buffer_and_clear_slice_param = init_slice_param


__getattr__ = attribute_reader(__name__)
