"""Collective data-parallel training. For other kinds of parallelism, shard tensors over a mesh."""

from __future__ import annotations

from typing import Any, TypeVar

from oarlock import settings
from oarlock.distributed import job
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.distributed.communication._collectives import barrier
from oarlock.paddle.distributed.fleet._strategy import (
    CommunicateTopology,
    DistributedStrategy,
    HybridCommunicateGroup,
)
from oarlock.paddle.distributed.parallel import DataParallel, init_parallel_env
from oarlock.paddle.nn.layer.layers import Layer
from oarlock.runtime.tensor import state

__all__ = [
    "CommunicateTopology", "Fleet",
    "DistributedStrategy", "HybridCommunicateGroup", "PaddleCloudRoleMaker", "barrier_worker",
    "distributed_model", "distributed_optimizer", "get_hybrid_communicate_group", "init", "is_first_worker",
    "is_server", "is_worker", "local_rank", "nranks", "rank", "worker_index", "worker_num", "world_size",
]  # fmt: skip

_T = TypeVar("_T")


class PaddleCloudRoleMaker:
    """Says that the job is collective. The launcher gives each process its role."""

    def __init__(self, is_collective: bool = False) -> None:
        self._is_collective = is_collective


class Fleet:
    """What `init` has set up. Programs ask whether `fleet.fleet` has `_hcg` to learn if that has run."""

    _hcg: HybridCommunicateGroup
    _user_defined_strategy: DistributedStrategy

    def get_hybrid_communicate_group(self) -> HybridCommunicateGroup:
        """The groups of the job, after `init`."""
        if not hasattr(self, "_hcg"):
            raise AttributeError("fleet has no groups yet: call fleet.init first")
        return self._hcg


fleet = Fleet()


def init(
    role_maker: PaddleCloudRoleMaker | None = None,
    is_collective: bool = False,
    strategy: DistributedStrategy | None = None,
    log_level: int | str = "INFO",
) -> None:
    """Connects to the other ranks. A strategy that Oarlock would not follow is refused."""
    if not (is_collective or getattr(role_maker, "_is_collective", False)):
        raise NotImplementedError("fleet.init: Oarlock has no parameter servers; pass is_collective=True")
    (chosen := strategy or DistributedStrategy())._require_supported()
    fleet._user_defined_strategy, fleet._hcg = chosen, HybridCommunicateGroup(init_parallel_env())


def get_hybrid_communicate_group() -> HybridCommunicateGroup:
    """The groups of the job, after `init`."""
    return fleet.get_hybrid_communicate_group()


def distributed_model(model: Layer) -> Layer:
    """The model in a `DataParallel`, if there are several ranks. A `PipelineLayer` gains `train_batch`."""
    from oarlock.paddle.distributed.fleet import meta_parallel  # its layers ask this module for their groups

    if not hasattr(fleet, "_hcg"):
        raise RuntimeError("distributed_model: call fleet.init first")
    if isinstance(model, meta_parallel.PipelineLayer):
        wrapped: Layer = meta_parallel.NoPipelineParallel(model, fleet._user_defined_strategy)
        return wrapped
    bucket = fleet._user_defined_strategy.fuse_grad_size_in_MB
    return DataParallel(model, comm_buffer_size=bucket) if job.size() > 1 else model


def distributed_optimizer(optimizer: _T, strategy: DistributedStrategy | None = None) -> _T:
    """The optimizer itself, since the model averages the gradients."""
    if strategy is not None:
        strategy._require_supported()
    if state.current_program() is not None and job.size() > 1:
        raise NotImplementedError("distributed_optimizer: Oarlock trains across ranks in dynamic mode only")
    return optimizer


def worker_index() -> int:
    """This process's rank."""
    return job.rank()


def worker_num() -> int:
    """The number of ranks."""
    return job.size()


def local_rank() -> int:
    """This process's rank among those on its host."""
    job.rank()
    return settings.count("PADDLE_LOCAL_RANK", 0, least=0)


def is_first_worker() -> bool:
    """Whether this is rank 0."""
    return job.rank() == 0


def is_worker() -> bool:
    """Every process of a collective job is one."""
    return True


def is_server() -> bool:
    """No process of a collective job is one."""
    return False


def barrier_worker() -> None:
    """Returns once every rank has called it."""
    barrier()


rank, nranks, world_size = worker_index, worker_num, worker_num
__getattr__: Any = attribute_reader(__name__)
