"""How the ranks of a job are arranged, and the groups that follow from that."""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oarlock.distributed import job
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.distributed.communication.group import Group, new_group

_KINDS = ("data", "pipe", "sharding", "sep", "model")


class ParallelMode:
    """The kinds of parallelism."""

    DATA_PARALLEL, TENSOR_PARALLEL, PIPELINE_PARALLEL, SHARDING_PARALLEL, SEGMENT_PARALLEL = range(5)


class CommunicateTopology:
    """The ranks of a job as a grid, with a named axis for each kind of parallelism."""

    def __init__(
        self,
        hybrid_group_names: Sequence[str] = ("data", "pipe", "sharding", "sep", "context", "model"),
        dims: Sequence[int] = (1, 1, 1, 1, 1, 1),
    ) -> None:
        self._parallel_names, self._dims = list(hybrid_group_names), list(dims)
        self._degrees = dict(zip(hybrid_group_names, dims, strict=True))
        self._grid = np.arange(math.prod(dims)).reshape(dims)

    @property
    def coordinate(self) -> Any:
        """The class of a rank's position."""
        return collections.namedtuple("Coordinate", self._parallel_names)

    def _axis(self, name: str) -> int:
        if name not in self._degrees:
            raise ValueError(f"the topology has no axis {name!r}, only {self._parallel_names}")
        return self._parallel_names.index(name)

    def get_hybrid_group_names(self) -> list[str]:
        """The axes, outermost first."""
        return self._parallel_names

    def get_dim(self, axis_name: str) -> int:
        """How many ranks lie along that axis."""
        return self._dims[self._axis(axis_name)]

    get_dim_size = get_dim

    def world_size(self) -> int:
        """How many ranks the grid has."""
        return self._grid.size

    def get_rank(self, **args: int) -> int:
        """The rank at a position, which is given for every axis by name."""
        if set(args) != set(self._degrees) or any(args[x] not in range(n) for x, n in self._degrees.items()):
            raise ValueError(f"get_rank: {args} is not a position in a grid of {self._degrees}")
        return int(self._grid[tuple(args[name] for name in self._degrees)])

    def get_coord(self, rank: int) -> Any:
        """A rank's position, as a named tuple."""
        return self.coordinate(*map(int, np.unravel_index(rank, self._dims)))

    def get_rank_from_stage(self, global_rank: int, **kwargs: int) -> int:
        """The rank whose position differs from that one's as the keywords say."""
        return self.get_rank(**self.get_coord(global_rank)._asdict() | kwargs)

    def get_axis_list(self, axis_name: str, index: int) -> list[int]:
        """All the ranks at that position of an axis."""
        return list(map(int, np.ravel(self._grid.take(index, self._axis(axis_name)))))

    def get_fused_ranks(self, fused_axis: Sequence[str]) -> list[list[int]]:
        """The sets of ranks that differ only along those axes."""
        axes = sorted(set(map(self._axis, fused_axis)))
        rows = np.moveaxis(self._grid, axes, range(-len(axes), 0))
        return [list(map(int, row)) for row in rows.reshape(-1, math.prod(self._dims[n] for n in axes))]

    def get_comm_list(self, axis_name: str) -> list[list[int]]:
        """The sets of ranks that differ only along that axis."""
        return self.get_fused_ranks([axis_name])


_Number = Callable[["HybridCommunicateGroup"], int]


def _getters(kind: str) -> tuple[Callable[[HybridCommunicateGroup], Group], _Number, _Number, _Number]:
    def group(self: HybridCommunicateGroup) -> Group:
        """The ranks that differ from this one only in that kind of parallelism."""
        return self._along(kind)

    def rank(self: HybridCommunicateGroup) -> int:
        """This process's position in that group."""
        return group(self).rank

    def size(self: HybridCommunicateGroup) -> int:
        """The degree of that kind of parallelism."""
        return group(self).nranks

    def first(self: HybridCommunicateGroup) -> int:
        """The first rank of that group."""
        return group(self).ranks[0]

    return group, rank, size, first


class HybridCommunicateGroup:
    """This rank's group for each kind of parallelism: `data`, `model`, `pipe`, `sharding` and `sep`."""

    def __init__(self, topology: CommunicateTopology, hybrid_configs: Any = None) -> None:
        if topology.world_size() != job.size():
            raise ValueError(f"the topology {topology._degrees} does not have the job's {job.size()} ranks")
        self._topo, self.nranks, self.global_rank = topology, job.size(), job.rank()
        self._groups: dict[frozenset[str], Group] = {}
        data, pipe, sharding, sep, model = map(self._along, _KINDS)
        # Making a group takes all its ranks, and one alone may ask for these later.
        self.get_dp_sep_parallel_group(), self.get_pp_mp_parallel_group()
        self.get_check_parallel_group(False), self.get_check_parallel_group(True)
        self._dp_comm_group, self._dp_degree = data, data.nranks
        self._pp_comm_group, self._pp_degree = pipe, pipe.nranks
        self._sharding_comm_group, self._sharding_degree = sharding, sharding.nranks
        self._mp_comm_group, self._mp_degree, self._sep_degree = model, model.nranks, sep.nranks
        self.stage_id = stage = pipe.rank
        self.is_first_stage, self.is_last_stage = stage == 0, stage == pipe.nranks - 1
        self.prev_rank, self.next_rank = (pipe.ranks[(stage + step) % pipe.nranks] for step in (-1, 1))

    def _along(self, *kinds: str) -> Group:
        """An axis that the topology lacks has one rank."""
        if (key := frozenset(kinds)) not in self._groups:
            rows = self._topo.get_fused_ranks([kind for kind in kinds if kind in self._topo._degrees])
            self._groups[key] = new_group(next(row for row in rows if self.global_rank in row))
        return self._groups[key]

    (
        get_data_parallel_group, get_data_parallel_rank,
        get_data_parallel_world_size, get_data_parallel_group_src_rank,
    ) = _getters("data")  # fmt: skip
    (
        get_model_parallel_group, get_model_parallel_rank,
        get_model_parallel_world_size, get_model_parallel_group_src_rank,
    ) = _getters("model")  # fmt: skip
    (
        get_pipe_parallel_group, get_pipe_parallel_rank,
        get_pipe_parallel_world_size, get_pipe_parallel_group_src_rank,
    ) = _getters("pipe")  # fmt: skip
    (
        get_sharding_parallel_group, get_sharding_parallel_rank,
        get_sharding_parallel_world_size, get_sharding_parallel_group_src_rank,
    ) = _getters("sharding")  # fmt: skip
    (
        get_sep_parallel_group, get_sep_parallel_rank,
        get_sep_parallel_world_size, get_sep_parallel_group_src_rank,
    ) = _getters("sep")  # fmt: skip
    get_stage_id = _get_pipe_parallel_id = get_pipe_parallel_rank

    def topology(self) -> CommunicateTopology:
        """The grid of the ranks."""
        return self._topo

    def get_global_rank(self) -> int:
        """This process's rank."""
        return self.global_rank

    def get_parallel_mode(self) -> int:
        """The `ParallelMode` that decides how a model is wrapped."""
        degrees = {
            ParallelMode.PIPELINE_PARALLEL: self._pp_degree,
            ParallelMode.TENSOR_PARALLEL: self._mp_degree,
            ParallelMode.SEGMENT_PARALLEL: self._sep_degree,
            ParallelMode.SHARDING_PARALLEL: self._sharding_degree,
        }
        return next((mode for mode, degree in degrees.items() if degree > 1), ParallelMode.DATA_PARALLEL)

    def get_rank_from_stage(self, stage_id: int, **kwargs: int) -> int:
        """The rank that does this one's work in that stage of the pipeline."""
        return self._topo.get_rank_from_stage(self.global_rank, pipe=stage_id, **kwargs)

    def get_check_parallel_group(self, sharding: bool = False) -> Group:
        """The ranks of one data-parallel replica, or with `sharding` those at one sharding position."""
        return self._along(*(kind for kind in _KINDS if kind != ("sharding" if sharding else "data")))

    def get_dp_sep_parallel_group(self) -> Group:
        """The ranks whose gradients are combined because they saw other data."""
        return self._along("data", "sep")

    def get_pp_mp_parallel_group(self) -> Group:
        """The ranks that hold one model between them."""
        return self._along("pipe", "model")

    def get_moe_sharding_parallel_world_size(self) -> int:
        """Zero, since experts have no groups of their own."""
        return 0

    def create_fuse_group(
        self, fused_strategy_list: Sequence[str], nccl_config: Any = None
    ) -> tuple[list[int], Group]:
        """The ranks that differ from this one only along those axes, and their group."""
        group = self._along(*fused_strategy_list)
        return group.ranks, group


class EPHybridCommunicateGroup(HybridCommunicateGroup):
    """The groups of expert and context parallelism, which Oarlock lacks. Trainers inspect the class."""

    # Without it they would leave `cp_degree` out of their strategy, which `init` could then not refuse.
    get_context_parallel_world_size = _getters("context")[2]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError("Oarlock does not have expert or context parallelism")


__getattr__ = attribute_reader(__name__)
