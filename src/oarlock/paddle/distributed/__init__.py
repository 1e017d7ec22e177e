"""Training across processes, sharded tensors, and checkpoints that load under any layout."""

from oarlock.paddle._core.missing import attribute_reader

_HOMES = {
    "_loading": "load_merged_state_dict load_state_dict",
    "_saving": "save_state_dict",
    "_spawn": "spawn",
    "flex_checkpoint.dcp.sharded_weight": "ShardedStateDict ShardedWeight build_sharded_state_dict"
    " shard_weight",
    "auto_parallel.api": "DistAttr dtensor_from_fn in_auto_parallel_align_mode reshard shard_layer"
    " shard_scaler shard_tensor unshard_dtensor",
    "auto_parallel._auto_dp": "enable_auto_dp",
    "auto_parallel._dist_model": "DistModel to_static",
    "auto_parallel._loader": "shard_dataloader",
    "auto_parallel.intermediate.parallelize": "parallelize",
    "auto_parallel.intermediate.pipeline_parallel": "SplitPoint",
    "auto_parallel.intermediate.tensor_parallel": "ColWiseParallel PrepareLayerInput PrepareLayerOutput"
    " RowWiseParallel SequenceParallelBegin SequenceParallelDisable SequenceParallelEnable"
    " SequenceParallelEnd",
    "auto_parallel.local_layer": "LocalLayer",
    "auto_parallel.strategy": "Strategy",
    "auto_parallel._sharding_stages": "ShardingStage1 ShardingStage2 ShardingStage3 shard_optimizer",
    "auto_parallel.placement_type": "Partial Placement ReduceType Replicate Shard",
    "auto_parallel.process_mesh": "ProcessMesh get_mesh set_mesh",
    "communication._collectives": "ReduceOp all_gather all_reduce alltoall alltoall_single barrier broadcast"
    " gather reduce reduce_scatter scatter wait",
    "communication._messages": "P2POp batch_isend_irecv irecv isend recv send",
    "communication._objects": "all_gather_object broadcast_object_list recv_object_list scatter_object_list"
    " send_object_list",
    "communication.group": "destroy_process_group get_backend get_group get_rank get_world_size is_available"
    " is_initialized new_group",
    "parallel": "DataParallel ParallelEnv init_parallel_env",
}
_ON_FIRST_USE = {name: f"distributed.{home}" for home, names in _HOMES.items() for name in names.split()}

__all__ = sorted(_ON_FIRST_USE)
__getattr__ = attribute_reader(__name__, **_ON_FIRST_USE, stream="distributed.communication")
