"""Messages among some ranks of the job, as NumPy arrays. All ranks are numbered as in the whole job."""

from __future__ import annotations

import functools
import pickle
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from oarlock.distributed import job
from oarlock.distributed.roster import Turn
from oarlock.graph import Array

T = TypeVar("T")

_FOLDS = {"sum": np.add, "avg": np.add, "max": np.maximum, "min": np.minimum, "prod": np.multiply}
_EXCHANGE, FIRST_FREE_TAG = 0, 1

_unfinished: set[Transfer] = set()  # MPI goes on using a message's memory, even if nobody waits for it


def _bytes(array: Array) -> Array:
    return np.asarray(array, order="C").reshape(-1).view(np.uint8)


class Transfer:
    """One message on its way. An array that is received into must be contiguous."""

    def __init__(self, array: Array, peer: int, tag: int, sending: bool) -> None:
        world = job.world()
        self._data, self._peer, self._sending = _bytes(array), peer, sending
        channel = (world.rank, peer, tag) if sending else (peer, world.rank, tag)
        self._turn = job.roster().begin(channel, [peer], f"to {'receive' if sending else 'send'} a message")
        self._request = (world.Isend if sending else world.Irecv)(self._data, peer, tag)
        _unfinished.add(self)

    def has_arrived(self) -> bool:
        if not (arrived := bool(self._request.Get_status())):
            job.roster().require_peers(self._turn)
        return arrived

    def wait(self) -> None:
        if self not in _unfinished:
            return
        mpi = job.mpi()
        try:
            job.wait(self._request, self._turn, self._data.size, status := mpi.Status())
            sent = self._data.size if self._sending else status.Get_count()
        except mpi.Exception as error:
            if error.Get_error_class() != mpi.ERR_TRUNCATE:
                raise
            sent = "more"
        _unfinished.remove(self)
        if sent != self._data.size:
            raise ValueError(
                f"{self._data.size} bytes were awaited from rank {self._peer}, which sent {sent}"
            )


def exchange(sends: Iterable[tuple[int, Array]], receives: Iterable[tuple[int, Array]]) -> None:
    """Sends arrays to those ranks, and fills others from those. A rank may name itself."""
    me, outgoing, incoming = job.rank(), list(sends), list(receives)
    for (_, out), (_, own) in zip(*([x for x in side if x[0] == me] for side in (incoming, outgoing))):
        out[...] = own
    transfers = [Transfer(out, peer, _EXCHANGE, False) for peer, out in incoming if peer != me]
    transfers += [Transfer(array, peer, _EXCHANGE, True) for peer, array in outgoing if peer != me]
    for transfer in transfers:
        transfer.wait()


class Communicator:
    """Every member makes the same calls in the same order."""

    def __init__(self, ranks: tuple[int, ...], purpose: str) -> None:
        self.ranks, self.alone, self._channel = ranks, len(ranks) == 1, (ranks, purpose)
        if not self.alone:
            self._meet()
            world = job.world()
            self._mpi = world.Create_group(world.group.Incl(ranks))

    def _begin(self) -> Turn:
        return job.roster().begin(self._channel, self.ranks, "in a collective call")

    def _meet(self) -> None:
        """Returns once all members are here, since making their MPI group would wait for ever for one."""
        world, turn, (first, *others) = job.world(), self._begin(), self.ranks
        # Tags of the upper half, and this group's own: a meeting that failed leaves its messages behind.
        half = world.Get_attr(job.mpi().TAG_UB) // 2
        tag, nothing = half + zlib.crc32(repr(self._channel).encode()) % half, np.empty(0, np.uint8)
        leads = world.rank == first
        for step in (world.Irecv, world.Isend) if leads else (world.Isend, world.Irecv):
            for request in [step(nothing, peer, tag) for peer in (others if leads else [first])]:
                job.wait(request, turn)

    def _start(self, collective: Callable[..., Any], *arguments: Any, nbytes: int = 0) -> Callable[[], None]:
        """The result waits for it."""
        turn = self._begin()
        return functools.partial(job.wait, collective(*arguments), turn, nbytes)

    def barrier(self) -> None:
        if not self.alone:
            self._start(self._mpi.Ibarrier)()

    def require_agreement(self, call: str) -> None:
        """Ranks that make different calls would otherwise hang, or mix up each other's bytes."""
        sums = self.gathered(np.array(zlib.crc32(call.encode())))
        if (sums != sums[0]).any():
            calls = self.gathered_objects(call)
            odd = next(n for n, other in enumerate(calls) if other != calls[0])
            raise RuntimeError(
                f"the ranks disagree: rank {self.ranks[0]} is in {calls[0]},"
                f" but rank {self.ranks[odd]} is in {calls[odd]}"
            )

    def gathered(self, array: Array) -> Array:
        """Everyone's, along a new first axis."""
        if self.alone:
            return array[None]
        out = np.empty((len(self.ranks), *array.shape), array.dtype)
        self._start(self._mpi.Iallgather, _bytes(array), _bytes(out), nbytes=out.nbytes)()
        return out

    def broadcast(self, array: Array, root: int) -> Array:
        if self.alone:
            return array
        out = np.asarray(array, order="C") if root == job.rank() else np.empty(array.shape, array.dtype)
        self._start(self._mpi.Ibcast, _bytes(out), self.ranks.index(root), nbytes=out.nbytes)()
        return out

    def start_sum(self, array: Array) -> Callable[[], None]:
        """Sums a contiguous array of a dtype that C has, in place. The result waits for that."""
        if array.dtype.name.startswith("float8"):
            raise TypeError("a sum over ranks does not take float8; cast it to a wider float first")
        if self.alone:
            return lambda: None
        return self._start(self._mpi.Iallreduce, job.mpi().IN_PLACE, array, nbytes=2 * array.nbytes)

    def reduced(self, array: Array, kind: str) -> Array:
        """Half-precision numbers are added in float32, and a NaN wins a `max` or a `min`."""
        wide = np.dtype(np.float32) if "float16" in array.dtype.name else array.dtype
        if _FOLDS[kind] is np.add and array.dtype != bool:
            self.start_sum(total := array.astype(wide, order="C"))()
        else:
            total = _FOLDS[kind].reduce(self.gathered(array).astype(wide), dtype=wide)
        return np.asarray(total / len(self.ranks) if kind == "avg" else total).astype(array.dtype, copy=False)

    def gathered_objects(self, item: T) -> list[T]:
        if self.alone:
            return [item]
        data = np.frombuffer(pickle.dumps(item), np.uint8)
        counts = self.gathered(np.array(data.size))
        out = np.empty(counts.sum(), np.uint8)
        self._start(self._mpi.Iallgatherv, data, (out, counts.tolist()), nbytes=out.nbytes)()
        return [pickle.loads(part.data) for part in np.split(out, np.cumsum(counts)[:-1])]

    def broadcast_object(self, item: T, root: int) -> T:
        return self.gathered_objects(item if root == job.rank() else None)[self.ranks.index(root)]  # type: ignore[return-value]

    def together(self, work: Callable[[], T]) -> list[T]:
        """Everyone's result. If the work fails anywhere, it raises everywhere."""
        failure: Exception | None = None
        try:
            result = work()
        except Exception as error:
            failure = error
        outcomes = self.gathered_objects((None, str(failure)) if failure else (result, None))
        if failure:
            raise failure
        for rank, (_, problem) in zip(self.ranks, outcomes):
            if problem is not None:
                raise RuntimeError(f"rank {rank} failed: {problem}")
        return [result for result, _ in outcomes]  # type: ignore[misc]


@functools.cache
def _made(ranks: tuple[int, ...], purpose: str) -> Communicator:
    return Communicator(ranks, purpose)


def among(ranks: Sequence[int], purpose: str = "") -> Communicator:
    """The first use waits for all of those ranks. Another thread needs another `purpose`."""
    return _made(tuple(sorted(map(int, ranks))), purpose)
