"""Runs the operators of `ops/collectives.py` over MPI, or over the link between XLA's cards.

Each packs its operands into one message at once, so that their memory is free while it travels.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oarlock.devices import Buffer, Device
from oarlock.distributed import communicator, linking
from oarlock.distributed.communicator import Communicator, Intent
from oarlock.distributed.progress import Operation, Steps
from oarlock.graph import Array, Attrs, DType, dtypes
from oarlock.ops import collectives
from oarlock.ops.collectives import Collective, Ranks
from oarlock.ops.indexing import CheckFailedError

Started = Operation[Any]  # it gives arrays or, on a link, a function that gives buffers
Packed = tuple[Steps[list[Array]], int]  # what is left to do, and about how many bytes will travel
Packer = Callable[..., Packed]
Shape = tuple[int, ...]

FOLDS = {"sum": np.add, "max": np.maximum, "min": np.minimum, "prod": np.multiply, "avg": np.add}
_WORTH_SHARING = 1 << 10  # bytes to combine, below which a second round costs more than sending them to all
_NAMED_TYPES = 4

_started: dict[int, Started] = {}  # by ticket
_unwanted: set[int] = set()  # tickets that were given up before their operations began


def _like_a_check(run: Callable[..., list[Any]]) -> Callable[..., list[Any]]:
    """An error then names the line of the call, and is raised in the thread that made it."""

    def reference(*operands: Any, **attrs: Any) -> list[Any]:
        try:
            return run(*operands, **attrs)
        except (RuntimeError, ValueError) as error:
            raise CheckFailedError({"problem": str(error), "error": type(error)}, 0, 0) from error

    return reference


def _begin(ticket: Array | int, operation: Started) -> list[Any]:
    operation.go_on_alone()
    _started[number := int(ticket)] = operation
    if number in _unwanted:
        give_up(number)
    return []


def _carries(op: Collective) -> Callable[[Callable[..., Started]], None]:
    def connect(start: Callable[..., Started]) -> None:
        op.reference = _like_a_check(lambda *arrays, **attrs: start(*arrays, **attrs).wait())
        op.start.reference = _like_a_check(
            lambda ticket, *arrays, **attrs: _begin(ticket, start(*arrays, **attrs))
        )

    return connect


def _held(device: Device, results: list[Array] | Callable[[], list[Buffer]]) -> list[Buffer]:
    return results() if callable(results) else [*map(device.write, results)]


def _carries_in_group(op: Collective) -> Callable[[Packer], None]:
    def connect(pack: Packer) -> None:
        def start(*xs: Array, ranks: Ranks, label: str = "", apart: bool = False, **attrs: Any) -> Started:
            peers = peers_for(ranks, apart)
            return peers.start(_intent(op, xs, label, attrs), *pack(peers, *xs, **attrs))

        def start_on_card(device: Device, *xs: Buffer, **attrs: Any) -> Started:
            return _linked(op, pack, device, xs, **attrs) or start(*map(device.read, xs), **attrs)

        _carries(op)(start)
        op.on_card = _like_a_check(
            lambda device, *xs, **attrs: _held(device, start_on_card(device, *xs, **attrs).wait())
        )
        op.start.on_card = _like_a_check(
            lambda device, ticket, *xs, **attrs: _begin(ticket, start_on_card(device, *xs, **attrs))
        )

    return connect


def _linked(
    op: Collective, pack: Packer, device: Device, xs: Sequence[Buffer], *, ranks: Ranks, label: str = "",
    apart: bool = False, **attrs: Any,
) -> Started | None:  # fmt: skip
    """Starts it on the card's link, if that can take it. MPI still carries it if another rank's cannot."""
    peers, types, call = peers_for(ranks, apart), [x.type for x in xs], {"ranks": ranks, **attrs}
    if (link := linking.link_of(device)) is None or (trip := link.trip(op, xs, call)) is None:
        return None

    def through_host() -> Steps[Any]:
        return (yield from pack(peers, *trip.operands(), **attrs)[0])

    shortcut = linking.in_turn(peers, link, trip.is_ready, trip.run)
    nbytes = sum(int(x.nbytes) for x in types)
    return peers.start(_intent(op, types, label, attrs), through_host(), nbytes, shortcut)


def _wait(ticket: Array | int, **_: Any) -> Any:
    if (operation := _started.pop(int(ticket), None)) is None:
        raise RuntimeError("the communication never began, since the work before it failed")
    return operation.wait()


collectives.wait.reference = _like_a_check(_wait)
collectives.wait.on_card = _like_a_check(lambda device, ticket, **_: _held(device, _wait(ticket)))


def is_done(ticket: int) -> bool:
    return ticket not in _started or _started[ticket].is_done()


def give_up(ticket: int) -> None:
    """The operation still runs, but nobody will ask for its results."""
    _unwanted.add(ticket)
    if _started.pop(ticket, None) is not None:
        _unwanted.discard(ticket)


def peers_for(ranks: Ranks, apart: bool) -> Communicator:
    """What may begin at another point on each rank has a queue `apart`."""
    return communicator.in_order(ranks, "apart" if apart else "")


def _intent(op: Collective, xs: Sequence[Any], label: str, attrs: Attrs) -> Intent:
    """Of arrays, or of their types."""
    if op is collectives.all_to_all:
        sent, awaited = _routes(xs, **attrs)
        return Intent(f"all_to_all of {attrs['dtype'].name}{label and f', for {label}'}", sent, awaited)
    detail = f" ({attrs['kind']})" if "kind" in attrs else f" from {attrs['root']}" if "root" in attrs else ""
    rows = op is collectives.reduce_scatter
    return _intent_for(op.name + detail, xs[0].dtype, (*[x.shape[rows:] for x in xs],), label)


def _routes(
    xs: Sequence[Any], targets: Ranks, sources: Ranks, shapes: Sequence[Shape], dtype: DType
) -> tuple[dict[int, int], dict[int, int]]:
    """How many elements go to each rank, and come from it."""
    sent = {rank: x.size for rank, x in zip(targets, xs) if x.size}
    return sent, {rank: size for rank, size in zip(sources, map(math.prod, shapes)) if size}


@functools.lru_cache(maxsize=4096)
def _intent_for(name: str, dtype: np.dtype[Any] | DType, shapes: tuple[Shape, ...], label: str) -> Intent:
    types = [f"{dtype.name}{list(shape)}" for shape in shapes]
    if len(types) > _NAMED_TYPES:
        types[_NAMED_TYPES:] = [f"{len(types) - _NAMED_TYPES} more ({communicator.digest(types):08x})"]
    return Intent(f"{name} of {', '.join(types)}{label and f', for {label}'}")


def _parts(packed: Array, shapes: Sequence[Shape]) -> list[Array]:
    """Views of those shapes, one after another along the last axis."""
    ends = [*itertools.accumulate(map(math.prod, shapes), initial=0)]
    runs = zip(itertools.pairwise(ends), shapes)
    return [packed[..., start:end].reshape((*packed.shape[:-1], *shape)) for (start, end), shape in runs]


def _pack(packed: Array, xs: Sequence[Array]) -> None:
    for part, x in zip(_parts(packed, [x.shape[packed.ndim - 1 :] for x in xs]), xs):
        part[...] = x


def _folded(rows: Array, kind: str, out: Array) -> Array:
    """In the ranks' order. Half precision is combined in float32, and a NaN wins a `max` or a `min`."""
    wide = dtypes.accumulator(dtypes.of(rows)).numpy
    with np.errstate(all="ignore"):
        fold = functools.partial(FOLDS[kind], dtype=wide, out=out if out.dtype == wide else None)
        total = functools.reduce(fold, rows)
        if kind == "avg":
            np.divide(total, len(rows), out=out, casting="unsafe")
        elif total is not out:
            out[...] = total
    return out


@_carries_in_group(collectives.all_reduce)
def _all_reduce(peers: Communicator, *xs: Array, kind: str) -> Packed:
    """Each rank combines one share and hands it round, so that all get the same bits."""
    ranks, size, dtype = peers.ranks, sum(x.size for x in xs), xs[0].dtype
    shares = size * dtype.itemsize > _WORTH_SHARING
    rows = np.empty((len(ranks), -(-size // len(ranks)) if shares else size), dtype)
    packed = rows.reshape(-1) if shares else rows[peers.position]
    packed[size:] = 0
    _pack(packed, xs)
    shapes = [x.shape for x in xs]

    def steps() -> Steps[list[Array]]:
        if not shares:
            yield from peers.gathering(rows)
            return _parts(_folded(rows, kind, np.empty(size, dtype)), shapes)
        yield from peers.swapping(rows, mine := np.empty_like(rows))
        _folded(mine, kind, rows[peers.position])
        yield from peers.gathering(rows)
        return _parts(packed, shapes)

    return steps(), 2 * rows.nbytes


@_carries_in_group(collectives.all_gather)
def _all_gather(peers: Communicator, *xs: Array) -> Packed:
    ranks, shapes = peers.ranks, [x.shape for x in xs]
    rows = np.empty((len(ranks), sum(x.size for x in xs)), xs[0].dtype)
    _pack(rows[peers.position], xs)

    def steps() -> Steps[list[Array]]:
        yield from peers.gathering(rows)
        return _parts(rows, shapes)

    return steps(), rows.nbytes


@_carries_in_group(collectives.reduce_scatter)
def _reduce_scatter(peers: Communicator, *xs: Array, kind: str) -> Packed:
    ranks, shapes = peers.ranks, [x.shape[1:] for x in xs]
    rows = np.empty((len(ranks), sum(map(math.prod, shapes))), xs[0].dtype)
    _pack(rows, xs)

    def steps() -> Steps[list[Array]]:
        yield from peers.swapping(rows, mine := np.empty_like(rows))
        return _parts(_folded(mine, kind, np.empty_like(mine[0])), shapes)

    return steps(), rows.nbytes


@_carries_in_group(collectives.broadcast)
def _broadcast(peers: Communicator, *xs: Array, root: int) -> Packed:
    ranks, shapes = peers.ranks, [x.shape for x in xs]
    packed = np.empty(sum(x.size for x in xs), xs[0].dtype)
    if ranks[peers.position] == root:
        _pack(packed, xs)

    def steps() -> Steps[list[Array]]:
        yield from peers.broadcasting(packed, root)
        return _parts(packed, shapes)

    return steps(), packed.nbytes


@_carries_in_group(collectives.all_to_all)
def _all_to_all(
    peers: Communicator, *xs: Array, targets: Ranks, sources: Ranks, shapes: tuple[Shape, ...], dtype: DType
) -> Packed:
    """`targets` and `sources` are in the order of the peers."""
    ranks, (sent, awaited) = peers.ranks, _routes(xs, targets, sources, shapes, dtype)
    given, taken = (np.empty(sum(sizes.values()), dtype.numpy) for sizes in (sent, awaited))
    _pack(given, xs)

    def steps() -> Steps[list[Array]]:
        outgoing, incoming = ([sizes.get(rank, 0) for rank in ranks] for sizes in (sent, awaited))
        yield from peers.swapping_runs(given, outgoing, taken, incoming)
        return _parts(taken, shapes)

    return steps(), given.nbytes + taken.nbytes


@_carries(collectives.send)
def _send(x: Array, *, peer: int, tag: int) -> Started:
    return communicator.message(np.array(x, order="C"), peer, tag, sending=True)


@_carries(collectives.recv)
def _recv(*, peer: int, tag: int, shape: Shape, dtype: DType) -> Started:
    return communicator.message(np.empty(shape, dtype.numpy), peer, tag, sending=False)
