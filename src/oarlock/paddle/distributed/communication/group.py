"""Groups of ranks."""

from __future__ import annotations

import itertools
import operator
import warnings
from collections.abc import Sequence
from typing import Any

from oarlock.distributed import communicator, job


class Group:
    """Some ranks of the job. `rank` is this process's position among them, or -1."""

    backend = "MPI"

    def __init__(
        self, rank_in_group: int, id: int, ranks: Sequence[int], pg: None = None, name: str | None = None
    ) -> None:
        self.rank, self.id, self.ranks, self.name = rank_in_group, id, list(ranks), name or f"group_{id}"
        self.nranks = self.world_size = len(self.ranks) if self.is_member() else -1

    def is_member(self) -> bool:
        """Whether this process is in the group."""
        return self.rank >= 0

    def get_group_rank(self, rank: int) -> int:
        """The position in the group of that rank of the job, or -1."""
        return self.ranks.index(rank) if rank in self.ranks else -1

    def get_global_rank(self, rank: int) -> int:
        """The job's rank at that position in the group."""
        return self.ranks[rank]

    def __repr__(self) -> str:
        return f"Group(id={self.id}, rank={self.rank}, ranks={self.ranks})"

    @property
    def _ranks(self) -> tuple[int, ...]:
        return (*self.ranks,)

    @property
    def _peers(self) -> communicator.Communicator:
        return communicator.in_order(self._ranks, "")

    def _member(self, rank: int, name: str) -> int:
        if rank not in self.ranks:
            raise ValueError(f"{name}: rank {rank} is not in the group, whose ranks are {self.ranks}")
        return operator.index(rank)

    def _other(self, rank: int, name: str) -> int:
        if self._member(rank, name) == job.rank():
            raise ValueError(f"{name}: rank {rank} cannot be its own peer")
        return operator.index(rank)


_groups: dict[int, Group] = {}
_ids = itertools.count(1)


def _get_global_group() -> Group:
    return _groups.get(0) or _groups.setdefault(0, Group(job.rank(), 0, job.ranks()))


def joined(name: str, group: Group | None) -> Group | None:
    """The group, if this rank is in it."""
    group = group or _get_global_group()
    if not group.is_member():
        warnings.warn(
            f"{name}: rank {job.rank()} is not among {group.ranks}, so it does nothing", stacklevel=3
        )
        return None
    return group


def new_group(ranks: Sequence[int] | None = None, backend: str | None = None, timeout: Any = None) -> Group:
    """A group of those ranks, in ascending order. Every rank makes every group, in the same order."""
    members = sorted(map(operator.index, job.ranks() if ranks is None else ranks))
    if not members or len(set(members)) < len(members) or not set(members) <= set(job.ranks()):
        raise ValueError(f"new_group: {members} are not distinct ranks of a job of {job.size()}")
    group = Group(members.index(job.rank()) if job.rank() in members else -1, next(_ids), members)
    if group.is_member() and job.is_member():
        communicator.among(members)  # now, so that a first call with `sync_op=False` need not wait for them
    return _groups.setdefault(group.id, group)


def get_group(id: int = 0) -> Group | None:
    """The group with that id. Group 0 is the whole job."""
    return _groups.get(id) if id else _get_global_group()


def get_rank(group: Group | None = None) -> int:
    """This process's rank in the job, or its position in the group."""
    return job.rank() if group is None else group.rank


def get_world_size(group: Group | None = None) -> int:
    """The number of ranks in the job or the group."""
    return job.size() if group is None else group.world_size


def is_initialized() -> bool:
    """Whether this is one of several ranks, and has called `init_parallel_env` or communicated."""
    return 0 in _groups and job.size() > 1


def is_available() -> bool:
    """Whether the `mpi` extra is installed."""
    return job.has_mpi()


def get_backend(group: Group | None = None) -> str:
    """What carries the messages, whichever back end was asked for."""
    return Group.backend


def destroy_process_group(group: Group | None = None) -> None:
    """Forgets the group, or all groups."""
    _groups.clear() if group is None else _groups.pop(group.id, None)
