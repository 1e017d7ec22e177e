"""Messages among some ranks of the job, as NumPy arrays. All ranks are numbered as in the whole job."""

from __future__ import annotations

import pickle
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from oarlock.distributed import job, linking
from oarlock.distributed.progress import Operation, Steps, finishing
from oarlock.graph import Array
from oarlock.runtime.lazy import outstanding

T = TypeVar("T")

_bytes_sent = 0
_communicators: dict[tuple[tuple[int, ...], str], Communicator] = {}


def bytes_sent() -> int:
    """All that this rank has handed to MPI, counted once for each other rank that it is meant for."""
    return _bytes_sent


def _count(nbytes: int) -> None:
    global _bytes_sent
    _bytes_sent += nbytes


def _bytes(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


def digest(thing: object) -> int:
    return zlib.crc32(repr(thing).encode())


def message(array: Array, peer: int, tag: int, sending: bool) -> Operation[list[Array]]:
    """Sends or fills a contiguous array. What is received is the result."""
    mpi, world, data = job.mpi(), job.world(), _bytes(array)

    def steps() -> Steps[list[Array]]:
        if sending:
            _count(data.size)
            yield from finishing(world.Isend(data, peer, tag))
            return []
        try:
            yield from finishing(world.Irecv(data, peer, tag), status := mpi.Status())
            sent = status.Get_count()
        except mpi.Exception as error:
            if error.Get_error_class() != mpi.ERR_TRUNCATE:
                raise
            sent = "more"
        if sent != data.size:
            raise ValueError(f"{data.size} bytes were awaited from rank {peer}, which sent {sent}")
        return [array]

    outstanding.run()
    channel = (world.rank, peer, tag) if sending else (peer, world.rank, tag)
    turn = job.roster().begin(channel, [peer], f"to {'receive' if sending else 'send'} a message")
    return Operation(steps(), turn, data.size)


class Intent(NamedTuple):
    """What a rank is about to do. Where they differ by rank, it says how many elements go and come."""

    call: str
    sent: Mapping[int, int] = {}
    awaited: Mapping[int, int] = {}


class Communicator:
    """Every member makes the same calls in the same order, and they run one at a time.

    The methods that give `Steps` are for `start`, and work in place on contiguous arrays.
    """

    def __init__(self, ranks: tuple[int, ...], purpose: str) -> None:
        self.ranks, self.alone, self.channel = ranks, len(ranks) == 1, (ranks, purpose)
        self.position = ranks.index(job.rank())
        self._last: Operation[Any] | None = None
        if not self.alone:
            self._queued(self._meeting(), "to join a group").wait()
            world = job.world()
            self._mpi = world.Create_group(world.group.Incl(ranks))

    def _meeting(self) -> Steps[None]:
        """Ends once all members are here, since making their MPI group would wait for ever for one."""
        world, (first, *others) = job.world(), self.ranks
        # Tags of the upper half, and this group's own: a meeting that failed leaves its messages behind.
        half = world.Get_attr(job.mpi().TAG_UB) // 2
        tag, nothing = half + digest(self.channel) % half, np.empty(0, np.uint8)
        leads = world.rank == first
        for step in (world.Irecv, world.Isend) if leads else (world.Isend, world.Irecv):
            for request in [step(nothing, peer, tag) for peer in (others if leads else [first])]:
                yield from finishing(request)

    def _queued(self, steps: Steps[T], purpose: str, nbytes: int = 0) -> Operation[T]:
        def in_turn(previous: Operation[Any] | None) -> Steps[T]:
            while previous is not None and not previous.is_over:
                yield
            del previous
            try:
                return (yield from steps)
            finally:
                if self._last_turn is turn:
                    self._last = None  # or its results would be kept

        outstanding.run()
        with job.polling:
            turn = self._last_turn = job.roster().begin(self.channel, self.ranks, purpose)
            operation = Operation(in_turn(self._last), turn, nbytes)
            self._last = None if operation.is_over else operation
        return operation

    def start(
        self, intent: Intent, steps: Steps[T] | None = None, nbytes: int = 0, shortcut: Steps[T] | None = None
    ) -> Operation[T]:
        """The steps follow only if all ranks agree. Otherwise they would hang, or mix up their bytes.

        If every rank has a `shortcut`, they take that instead.
        """

        def agreed() -> Steps[Any]:
            chosen = shortcut if (yield from self._agreeing(intent, shortcut is not None)) else steps
            return None if chosen is None else (yield from chosen)

        return self._queued(agreed(), f"in {intent.call}", nbytes)

    def _agreeing(self, intent: Intent, vote: bool) -> Steps[bool]:
        """Gives whether all voted yes."""
        me, rows = job.rank(), np.empty((len(self.ranks), 2), np.int64)
        # Each message is added by its sender and taken off by its receiver.
        balance = sum(digest((me, *x)) for x in intent.sent.items())
        balance -= sum(digest((source, me, size)) for source, size in intent.awaited.items())
        rows[self.position] = 2 * digest(intent.call) + vote, balance
        yield from self.gathering(rows)
        calls = rows[:, 0].tolist()
        if min(calls) // 2 != max(calls) // 2 or rows[:, 1].sum():
            intents = yield from self._gathering_objects(pickle.dumps(intent))
            raise _disagreement(dict(zip(self.ranks, intents)))
        return bool(min(calls) % 2)

    def gathering(self, rows: Array) -> Steps[None]:
        """Each rank has filled its own row, and gets the others."""
        _count(rows.nbytes - rows[0].nbytes)
        return finishing(self._mpi.Iallgather(job.mpi().IN_PLACE, _bytes(rows)))

    def broadcasting(self, array: Array, root: int) -> Steps[None]:
        _count(array.nbytes * (len(self.ranks) - 1) * (root == job.rank()))
        return finishing(self._mpi.Ibcast(_bytes(array), self.ranks.index(root)))

    def swapping(self, given: Array, taken: Array) -> Steps[None]:
        """The nth row goes to the nth rank, and comes from it."""
        _count(given.nbytes - given[0].nbytes)
        return finishing(self._mpi.Ialltoall(_bytes(given), _bytes(taken)))

    def swapping_runs(
        self, given: Array, sent: Sequence[int], taken: Array, awaited: Sequence[int]
    ) -> Steps[None]:
        """`swapping`, where each rank gets and gives that many elements."""
        size = given.itemsize
        _count(given.nbytes - sent[self.position] * size)
        outgoing, incoming = [n * size for n in sent], [n * size for n in awaited]
        return finishing(self._mpi.Ialltoallv((_bytes(given), outgoing), (_bytes(taken), incoming)))

    def _gathering_objects(self, pickled: bytes) -> Steps[list[Any]]:
        data = np.frombuffer(pickled, np.uint8)
        yield from self.gathering(counts := np.full(len(self.ranks), data.size))
        out = np.empty(counts.sum(), np.uint8)
        _count(data.size * (len(self.ranks) - 1))
        yield from finishing(self._mpi.Iallgatherv(data, (out, counts.tolist())))
        return [pickle.loads(part.data) for part in np.split(out, np.cumsum(counts)[:-1])]

    def require_agreement(self, call: str) -> None:
        """Returns once all ranks have named the same call."""
        if not self.alone:
            self.start(Intent(call)).wait()

    def all_say(self, vote: bool, call: str) -> bool:
        return self._queued(self._agreeing(Intent(call), vote), f"in {call}").wait()

    def gathered_objects(self, item: T, call: str = "an exchange of objects") -> list[T]:
        if self.alone:
            return [item]
        return self.start(Intent(call), self._gathering_objects(pickle.dumps(item))).wait()

    def broadcast_object(self, item: T, root: int, call: str = "a broadcast of an object") -> T:
        items = self.gathered_objects(item if root == job.rank() else None, f"{call} from {root}")
        return items[self.ranks.index(root)]  # type: ignore[return-value]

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


def _disagreement(intents: Mapping[int, Intent]) -> Exception:
    (first, expected), *_ = intents.items()
    for rank, intent in intents.items():
        if intent.call != expected.call:
            return RuntimeError(
                f"the ranks disagree: rank {first} is in {expected.call}, but rank {rank} is in {intent.call}"
            )
    return next(
        ValueError(
            f"the ranks disagree in {expected.call}: rank {source} sends {sent or 'no'} elements"
            f" to rank {target}, which awaits {awaited or 'none'}"
        )
        for source in intents
        for target in intents
        if (sent := intents[source].sent.get(target)) != (awaited := intents[target].awaited.get(source))
    )


def in_order(ranks: tuple[int, ...], purpose: str, /) -> Communicator:
    """The first use waits for all of those ranks. Calls that keep no order with the rest need a `purpose`."""
    if (channel := (ranks, purpose)) not in _communicators:
        outstanding.run()  # which may hold that first use
    if channel not in _communicators:
        peers = _communicators[channel] = Communicator(ranks, purpose)
        if channel == (job.ranks(), "") and not peers.alone:
            linking.link_cards(peers)
    return _communicators[channel]


def among(ranks: Sequence[int], purpose: str = "") -> Communicator:
    """With the ranks in ascending order."""
    return in_order(tuple(sorted(map(int, ranks))), purpose)
