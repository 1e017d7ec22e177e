"""What a program asks of `fleet`, and the groups that follow from it."""

from __future__ import annotations

import math
import types
from collections.abc import Callable, Sequence
from typing import Any

from oarlock.distributed import job
from oarlock.paddle.distributed.communication.group import Group, new_group

_DEGREES = ("mp", "pp", "sharding", "sep", "ep", "cp", "cp_sharding", "moe_sharding")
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


class DistributedStrategy:
    """The options of a job. Assigning to `hybrid_configs`, or any other `_configs`, updates that dict."""

    fuse_grad_size_in_MB: float
    hybrid_configs: dict[str, Any]
    pipeline_configs: dict[str, Any]

    def __init__(self) -> None:
        configs: dict[str, Any] = {f"{name}_configs": {} for name in (*_ALGORITHMS, "recompute")}
        configs["hybrid_configs"] = {"dp_degree": -1} | {f"{kind}_degree": 1 for kind in _DEGREES}
        configs["hybrid_configs"] |= {  # hints, which models read
            "pp_configs": types.SimpleNamespace(dp_comm_overlap=False, sharding_comm_overlap=False),
            "sharding_configs": types.SimpleNamespace(comm_overlap=False),
        }
        configs["pipeline_configs"] = {"micro_batch_size": 1, "accumulate_steps": 1}
        vars(self).update(_HINTS | dict.fromkeys(_ALGORITHMS, False) | configs)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in vars(self):
            raise AttributeError(f"DistributedStrategy has no option {name!r}: Oarlock does not have it")
        vars(self)[name] = vars(self)[name] | value if name.endswith("_configs") else value

    def _require_supported(self) -> None:
        degrees = [f"{kind}_degree" for kind in _DEGREES if self.hybrid_configs[f"{kind}_degree"] > 1]
        if asked := [*degrees, *(name for name in _ALGORITHMS if getattr(self, name))]:
            raise NotImplementedError(
                f"Oarlock's fleet is data-parallel only, and does not have {', '.join(asked)}."
                " For tensor parallelism, use shard_tensor"
            )
        # Paddle also stretches a degree of 1 over all the ranks.
        if (degree := self.hybrid_configs["dp_degree"]) not in (-1, 1, job.size()):
            raise ValueError(f"dp_degree is {degree}, but the job has {job.size()} ranks")


class CommunicateTopology:
    """The ranks of a job as a grid, with a named axis for each kind of parallelism."""

    def __init__(
        self,
        hybrid_group_names: Sequence[str] = ("data", "pipe", "sharding", "sep", "context", "model"),
        dims: Sequence[int] = (1, 1, 1, 1, 1, 1),
    ) -> None:
        self._degrees = dict(zip(hybrid_group_names, dims, strict=True))

    def get_hybrid_group_names(self) -> list[str]:
        """The axes, outermost first."""
        return list(self._degrees)

    def get_dim(self, axis_name: str) -> int:
        """How many ranks lie along that axis."""
        return self._degrees[axis_name]

    get_dim_size = get_dim

    def world_size(self) -> int:
        """How many ranks the grid has."""
        return math.prod(self._degrees.values())


class HybridCommunicateGroup:
    """All ranks are in the data-parallel group, and each is alone in the others.

    For `data`, `model`, `pipe`, `sharding` and `sep`, it has `get_KIND_parallel_group`, and the same with
    `rank`, `world_size` or `group_src_rank` in place of `group`.
    """

    get_model_parallel_group: Callable[[], Group]
    get_sharding_parallel_group: Callable[[], Group]

    def __init__(self, everyone: Group) -> None:
        self._topology = CommunicateTopology(dims=(everyone.nranks, 1, 1, 1, 1, 1))
        alone = new_group([job.rank()])
        for kind in "data", "model", "pipe", "sharding", "sep":
            group = everyone if kind == "data" else alone
            facts = {"group": group, "rank": group.rank, "world_size": group.nranks}
            for name, fact in (facts | {"group_src_rank": group.ranks[0]}).items():
                setattr(self, f"get_{kind}_parallel_{name}", lambda fact=fact: fact)

    def topology(self) -> CommunicateTopology:
        """The grid of the ranks."""
        return self._topology

    def get_global_rank(self) -> int:
        """This process's rank."""
        return job.rank()

    def get_stage_id(self) -> int:
        """Its position in the pipeline, which has one stage."""
        return 0
