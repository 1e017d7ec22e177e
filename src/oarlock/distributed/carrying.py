"""Runs the operators of `ops/collectives.py` over MPI, for every device that does not claim them.

Each packs its operands into one message at once, so that their memory is free while it travels.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from oarlock.distributed import communicator
from oarlock.distributed.communicator import Communicator, Intent
from oarlock.distributed.progress import Operation, Steps
from oarlock.graph import Array, DType, dtypes
from oarlock.ops import collectives
from oarlock.ops.collectives import Collective, Ranks
from oarlock.ops.indexing import CheckFailedError

Started = Operation[list[Array]]
Shape = tuple[int, ...]

FOLDS = {"sum": np.add, "max": np.maximum, "min": np.minimum, "prod": np.multiply, "avg": np.add}
_WORTH_SHARING = 1 << 10  # bytes to combine, below which a second round costs more than sending them to all
_NAMED_TYPES = 4

_started: dict[int, Started] = {}  # by ticket
_unwanted: set[int] = set()  # tickets that were given up before their operations began


def _like_a_check(run: Callable[..., list[Array]]) -> Callable[..., list[Array]]:
    """An error then names the line of the call, and is raised in the thread that made it."""

    def reference(*arrays: Array, **attrs: Any) -> list[Array]:
        try:
            return run(*arrays, **attrs)
        except (RuntimeError, ValueError) as error:
            raise CheckFailedError({"problem": str(error), "error": type(error)}, 0, 0) from error

    return reference


def _carries(op: Collective) -> Callable[[Callable[..., Started]], None]:
    def connect(start: Callable[..., Started]) -> None:
        def begin(ticket: Array, *arrays: Array, **attrs: Any) -> list[Array]:
            (operation := start(*arrays, **attrs)).go_on_alone()
            _started[number := int(ticket)] = operation
            if number in _unwanted:
                give_up(number)
            return []

        op.reference = _like_a_check(lambda *arrays, **attrs: start(*arrays, **attrs).wait())
        op.start.reference = _like_a_check(begin)

    return connect


def _wait(ticket: Array, **_: Any) -> list[Array]:
    if (operation := _started.pop(int(ticket), None)) is None:
        raise RuntimeError("the communication never began, since the work before it failed")
    return operation.wait()


collectives.wait.reference = _like_a_check(_wait)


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


def _intent(name: str, xs: Sequence[Array], label: str, rows: int = 0) -> Intent:
    return _intent_for(name, xs[0].dtype, (*[x.shape[rows:] for x in xs],), label)


@functools.lru_cache(maxsize=4096)
def _intent_for(name: str, dtype: np.dtype[Any], shapes: tuple[Shape, ...], label: str) -> Intent:
    types = [f"{dtype}{list(shape)}" for shape in shapes]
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


@_carries(collectives.all_reduce)
def _all_reduce(*xs: Array, ranks: Ranks, kind: str, label: str = "", apart: bool = False) -> Started:
    """Each rank combines one share and hands it round, so that all get the same bits."""
    peers, size, dtype = peers_for(ranks, apart), sum(x.size for x in xs), xs[0].dtype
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

    return peers.start(_intent(f"all_reduce ({kind})", xs, label), steps(), 2 * rows.nbytes)


@_carries(collectives.all_gather)
def _all_gather(*xs: Array, ranks: Ranks, label: str = "", apart: bool = False) -> Started:
    peers, shapes = peers_for(ranks, apart), [x.shape for x in xs]
    rows = np.empty((len(ranks), sum(x.size for x in xs)), xs[0].dtype)
    _pack(rows[peers.position], xs)

    def steps() -> Steps[list[Array]]:
        yield from peers.gathering(rows)
        return _parts(rows, shapes)

    return peers.start(_intent("all_gather", xs, label), steps(), rows.nbytes)


@_carries(collectives.reduce_scatter)
def _reduce_scatter(*xs: Array, ranks: Ranks, kind: str, label: str = "", apart: bool = False) -> Started:
    peers, shapes = peers_for(ranks, apart), [x.shape[1:] for x in xs]
    rows = np.empty((len(ranks), sum(map(math.prod, shapes))), xs[0].dtype)
    _pack(rows, xs)

    def steps() -> Steps[list[Array]]:
        yield from peers.swapping(rows, mine := np.empty_like(rows))
        return _parts(_folded(mine, kind, np.empty_like(mine[0])), shapes)

    return peers.start(_intent(f"reduce_scatter ({kind})", xs, label, rows=1), steps(), rows.nbytes)


@_carries(collectives.broadcast)
def _broadcast(*xs: Array, ranks: Ranks, root: int, label: str = "", apart: bool = False) -> Started:
    peers, shapes = peers_for(ranks, apart), [x.shape for x in xs]
    packed = np.empty(sum(x.size for x in xs), xs[0].dtype)
    if ranks[peers.position] == root:
        _pack(packed, xs)

    def steps() -> Steps[list[Array]]:
        yield from peers.broadcasting(packed, root)
        return _parts(packed, shapes)

    return peers.start(_intent(f"broadcast from {root}", xs, label), steps(), packed.nbytes)


@_carries(collectives.all_to_all)
def _all_to_all(
    *xs: Array, ranks: Ranks, targets: Ranks, sources: Ranks, shapes: tuple[Shape, ...], dtype: DType,
    label: str = "", apart: bool = False,
) -> Started:  # fmt: skip
    """`targets` and `sources` are in the order of `ranks`."""
    peers = peers_for(ranks, apart)
    sent = {rank: x.size for rank, x in zip(targets, xs) if x.size}
    awaited = {rank: size for rank, size in zip(sources, map(math.prod, shapes)) if size}
    given, taken = (np.empty(sum(sizes.values()), dtype.numpy) for sizes in (sent, awaited))
    _pack(given, xs)

    def steps() -> Steps[list[Array]]:
        outgoing, incoming = ([sizes.get(rank, 0) for rank in ranks] for sizes in (sent, awaited))
        yield from peers.swapping_runs(given, outgoing, taken, incoming)
        return _parts(taken, shapes)

    intent = Intent(f"all_to_all of {dtype.name}{label and f', for {label}'}", sent, awaited)
    return peers.start(intent, steps(), given.nbytes + taken.nbytes)


@_carries(collectives.send)
def _send(x: Array, *, peer: int, tag: int) -> Started:
    return communicator.message(np.array(x, order="C"), peer, tag, sending=True)


@_carries(collectives.recv)
def _recv(*, peer: int, tag: int, shape: Shape, dtype: DType) -> Started:
    return communicator.message(np.empty(shape, dtype.numpy), peer, tag, sending=False)
