"""What a program asks of `fleet`."""

from __future__ import annotations

import math
import types
from collections.abc import Mapping
from typing import Any

from oarlock.distributed import job
from oarlock.paddle.distributed.fleet.base.topology import CommunicateTopology

_AXES = {"dp": "data", "pp": "pipe", "sharding": "sharding", "sep": "sep", "cp": "context", "mp": "model"}
_LACKING = ("ep", "cp", "cp_sharding", "moe_sharding")
_ALGORITHMS = (
    "adaptive_localsgd", "amp", "asp", "auto", "dgc", "elastic", "fp16_allreduce", "gradient_merge", "lamb",
    "lars", "localsgd", "pipeline", "qat", "semi_auto", "sharding", "sync_batch_norm", "tensor_parallel",
)  # fmt: skip
# These change how fast a job runs, and never what it computes.
_HINTS = {
    "conv_workspace_size_limit": 512,
    "cudnn_batchnorm_spatial_persistent": False,
    "cudnn_exhaustive_search": False,
    "find_unused_parameters": False,
    "fuse_all_reduce_ops": True,
    "fuse_grad_size_in_MB": 32,
    "fuse_grad_size_in_num": 8,
    "hierarchical_allreduce_inter_nranks": 1,
    "last_comm_group_size_MB": 1.0,
    "nccl_comm_num": 1,
    "recompute": False,
    "sync_nccl_allreduce": True,
    "use_hierarchical_allreduce": False,
    "without_graph_optimization": True,
}

# The sections of `hybrid_configs`.
_SECTIONS: dict[str, dict[str, Any]] = {
    "mp_configs": dict.fromkeys([
        "mp_async_allreduce", "mp_fused_linear_param_grad_add", "mp_skip_c_identity", "recompute_allgather",
        "sp_async_reduce_scatter", "sync_grad", "sync_moment",
    ], False) | {"need_broadcast_data": True, "sync_mode": "broadcast", "sync_param": True},
    "pp_configs": dict.fromkeys([
        "best_unbalanced_scheduler", "clear_every_step_cache", "delay_scale_loss", "dp_comm_overlap",
        "enable_dynamic_shape", "enable_offload_queue", "enable_timer", "forward_backward_overlap_scheduler",
        "overlap_p2p_comm", "profiling", "release_gradients", "sharding_comm_overlap", "sync_moment",
        "sync_param", "use_dualpipev",
    ], False) | {"sync_mode": "broadcast", "use_batch_p2p_comm": True},
    "sharding_configs": dict.fromkeys([
        "comm_overlap", "enable_fuse_optimizer_states", "free_grads_in_comm", "release_gradients",
        "split_param", "tensor_fusion",
    ], False) | {
        "accumulate_steps": 1, "comm_buffer_size_MB": 256, "fuse_optimizer": True,
        "offload_opt_buffer_size": -1, "use_reduce_avg": True,
    },
}  # fmt: skip


class DistributedStrategy:
    """The options of a job. Assigning to `hybrid_configs`, or any other `_configs`, updates that dict.

    `hybrid_configs` has a degree for each of `dp`, `mp`, `pp`, `sharding` and `sep`. Its `order` lists them,
    outermost first. Data parallelism takes the ranks that the others leave.
    """

    fuse_grad_size_in_MB: float
    hybrid_configs: dict[str, Any]
    hybrid_parallel_order: list[str]
    pipeline_configs: dict[str, Any]
    sync_param_name: list[str]
    tensor_parallel_configs: dict[str, Any]

    def __init__(self) -> None:
        configs: dict[str, Any] = {f"{name}_configs": {} for name in (*_ALGORITHMS, "recompute")}
        configs["hybrid_configs"] = (
            {f"{kind}_degree": -1 if kind == "dp" else 1 for kind in (*_AXES, *_LACKING)}
            | {name: types.SimpleNamespace(**options) for name, options in _SECTIONS.items()}
            | {"enable_optimizer_timer": False, "split_norm_comm": False}
        )
        configs["pipeline_configs"] = {
            "micro_batch_size": 1, "accumulate_steps": 1, "schedule_mode": "1F1B", "p2p_cache_shape": True,
            "enable_partial_send_recv": True,
        }  # fmt: skip
        configs["tensor_parallel_configs"] = {"tensor_parallel_degree": 1, "tensor_init_seed": -1}
        configs["hybrid_parallel_order"] = list(_AXES)
        configs["sync_param_name"] = ["embedding", "layer_norm", ".b_"]
        vars(self).update(_HINTS | dict.fromkeys(_ALGORITHMS, False) | configs)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in vars(self):
            raise AttributeError(f"DistributedStrategy has no option {name!r}: Oarlock does not have it")
        if name == "hybrid_configs":
            self._update_hybrid_configs(value)
        else:
            vars(self)[name] = vars(self)[name] | value if name.endswith("_configs") else value

    def _update_hybrid_configs(self, options: Mapping[str, Any]) -> None:
        for key, option in options.items():
            if key == "order":
                self.hybrid_parallel_order = list(option)
            elif key in _SECTIONS and isinstance(option, Mapping):
                vars(self.hybrid_configs[key]).update(option)
            elif key in self.hybrid_configs or key.endswith("_configs"):
                self.hybrid_configs[key] = option
            else:
                raise ValueError(f"hybrid_configs has no option {key!r}")

    def _require_supported(self) -> None:
        degrees = [f"{kind}_degree" for kind in _LACKING if self.hybrid_configs[f"{kind}_degree"] > 1]
        if asked := [*degrees, *(name for name in _ALGORITHMS if getattr(self, name))]:
            raise NotImplementedError(f"Oarlock's fleet does not have {', '.join(asked)}")

    def _topology(self) -> CommunicateTopology:
        self._require_supported()
        degrees = {kind: max(self.hybrid_configs[f"{kind}_degree"], 1) for kind in _AXES}
        asked = " times ".join(f"{kind}_degree={n}" for kind, n in degrees.items() if n > 1)
        if degrees["dp"] == 1:  # Paddle also stretches a degree of 1 over the ranks that are left
            degrees["dp"] = job.size() // math.prod(degrees.values())
        if math.prod(degrees.values()) != job.size():
            raise ValueError(f"hybrid_configs: the job's {job.size()} ranks cannot be arranged as {asked}")
        order = self.hybrid_parallel_order
        needed = {kind for kind, degree in degrees.items() if degree > 1}
        if len(set(order)) < len(order) or not needed <= set(order) <= set(_AXES):
            raise ValueError(
                f"hybrid_configs: the order {order} must name each of {sorted(needed)} once,"
                f" and nothing but {list(_AXES)}"
            )
        return CommunicateTopology([_AXES[kind] for kind in order], [degrees[kind] for kind in order])

    def _summary(self) -> str:
        """What the ranks of a job must agree on."""
        degrees = [
            f"{key}={n}" for key, n in self.hybrid_configs.items() if key.endswith("_degree") and n > 1
        ]
        steps = f"accumulate_steps={self.pipeline_configs['accumulate_steps']}"
        algorithms = [name for name in _ALGORITHMS if getattr(self, name)]
        return ", ".join([*degrees, f"order={self.hybrid_parallel_order}", steps, *algorithms])
