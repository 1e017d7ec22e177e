"""Training on several ranks, with data, tensor, pipeline and sharding parallelism in any combination."""

from __future__ import annotations

from typing import Any

from oarlock import settings
from oarlock.distributed import job
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.distributed.communication._collectives import barrier
from oarlock.paddle.distributed.fleet._strategy import DistributedStrategy
from oarlock.paddle.distributed.fleet.base.topology import (
    CommunicateTopology,
    HybridCommunicateGroup,
    ParallelMode,
)
from oarlock.paddle.distributed.parallel import init_parallel_env
from oarlock.runtime.tensor import generator, state

__all__ = [
    "CommunicateTopology", "Fleet",
    "DistributedStrategy", "HybridCommunicateGroup", "PaddleCloudRoleMaker", "barrier_worker",
    "distributed_model", "distributed_optimizer", "distributed_scaler",
    "get_hybrid_communicate_group", "init", "is_first_worker",
    "is_server", "is_worker", "local_rank", "nranks", "rank", "worker_index", "worker_num", "world_size",
]  # fmt: skip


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
    """Connects to the other ranks, which must all have this strategy, and arranges them as it says."""
    if not (is_collective or getattr(role_maker, "_is_collective", False)):
        raise NotImplementedError("fleet.init: Oarlock has no parameter servers; pass is_collective=True")
    chosen = strategy or DistributedStrategy()
    init_parallel_env()._peers.require_agreement(f"fleet.init with {chosen._summary()}")
    fleet._hcg, fleet._user_defined_strategy = HybridCommunicateGroup(chosen._topology()), chosen
    if fleet._hcg.get_model_parallel_world_size() > 1:
        from oarlock.paddle.distributed.fleet.layers import mpu  # which imports this module

        seed = chosen.tensor_parallel_configs["tensor_init_seed"]
        if seed == -1:  # replicas of an activation must drop the same elements
            group = fleet._hcg.get_model_parallel_group()
            seed = group._peers.broadcast_object(generator.default.initial_seed(), group.ranks[0])
        mpu.model_parallel_random_seed(seed)


def get_hybrid_communicate_group() -> HybridCommunicateGroup:
    """The groups of the job, after `init`."""
    return fleet.get_hybrid_communicate_group()


def distributed_optimizer(optimizer: Any, strategy: DistributedStrategy | None = None) -> Any:
    """A `HybridParallelOptimizer`, or the optimizer itself if the job is only data-parallel."""
    from oarlock.paddle.distributed.fleet import _program_optimizer  # these need this module
    from oarlock.paddle.distributed.fleet.meta_optimizers import dygraph_optimizer

    if strategy is not None:
        strategy._require_supported()
    if state.current_program() is not None and job.size() > 1:
        if hasattr(fleet, "_hcg") and fleet._hcg.get_parallel_mode() != ParallelMode.DATA_PARALLEL:
            raise NotImplementedError("distributed_optimizer: a static program can only be data-parallel")
        return _program_optimizer.ProgramOptimizer(optimizer)
    if not hasattr(fleet, "_hcg") or fleet._hcg.get_parallel_mode() == ParallelMode.DATA_PARALLEL:
        return optimizer
    return dygraph_optimizer.HybridParallelOptimizer(
        optimizer, fleet._hcg, strategy or fleet._user_defined_strategy
    )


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
__getattr__: Any = attribute_reader(
    __name__, distributed_model="distributed.fleet.model", distributed_scaler="distributed.fleet.scaler"
)
