"""How much of a chain to fuse, and how large its cache tiles should be. Costs are in multiply-adds."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from oarlock.devices.cpu.ir.expressions import Storage
from oarlock.devices.cpu.ir.kernels import Kernel, count, product_axes
from oarlock.devices.cpu.ir.target import Target
from oarlock.devices.cpu.lower import reductions
from oarlock.graph import sizes

_CACHED_BYTES = 384 << 10  # of a cache tile's own data, leaving room in the L2 cache for what streams through
_BYTE = 1.5  # moving one between cores or from a far cache
_WEIGHT_BYTE = 1.0  # less, since weights are fetched ahead
_BARRIER = 40_000
_STRAGGLING = 0.1  # of a cache tile's time, lost in waiting for the last one
_CALL = 8000  # starting a kernel on a cache tile, with its prefetchers cold
# What is tried: the length cut into so many cache tiles, and cache tiles of so many units.
_TILE_COUNTS, _TILE_LENGTHS = (*range(1, 9), 12, 16, 24, 32, 48, 64, 128, 256, 1024), {1, 2, 6, 24, 96}


class Choice(NamedTuple):
    gain: float
    members: int
    units: int


def private(members: Sequence[Kernel], touches: Counter[Storage]) -> list[Storage]:
    """What these kernels make and nothing else uses."""
    own = Counter(storage for kernel in members for storage in kernel.storages)
    return [x for kernel in members for x in kernel.storages if x in kernel.written and own[x] == touches[x]]


def _bytes(storage: Storage) -> int:
    return sizes.example(storage.size) * storage.dtype.itemsize


def _work(kernel: Kernel) -> int:
    return count(kernel.extents + kernel.reduced) * (1 if kernel.tile else kernel.operations)


def _slowdowns(kernel: Kernel, depth: int, options: Iterable[int], target: Target) -> list[float]:
    """A product's time for a row in a cache tile of so many units, over that without one.

    Ragged register tiles cost more.
    """
    if kernel.tile is None:
        return [1 for _ in options]
    axes, dtype = product_axes(kernel)[1], kernel.reductions[0].dtype
    rows = count([kernel.extents[n] for n in axes if n >= depth])
    counts = [
        count([kernel.extents[n] for n in axes]),
        *(rows * (units if depth - 1 in axes else 1) for units in options),
    ]
    whole, *parts = (reductions.for_rows(target, dtype, n, kernel.tile)[0] for n in counts)
    return [part / whole for part in parts]


def best(
    members: Sequence[Kernel], depth: int, touches: Counter[Storage], target: Target, threads: int
) -> Choice:
    outer, length = count(members[0].extents[: depth - 1]), count(members[0].extents[depth - 1 : depth])
    options = {-(-length // n) for n in _TILE_COUNTS} | _TILE_LENGTHS
    spent = {units: 0.0 for units in options if units <= length}
    found, made = Choice(0, 0, 0), set[Storage]()
    reread = widest = weights = whole = 0
    for number, kernel in enumerate(members, 1):
        reads = {read.data: depth - 1 in read.axes for read in kernel.loads}
        reread += sum(_bytes(x) for x in reads if x in made)
        weights += sum(_bytes(x) for x, tiled in reads.items() if not tiled and x not in made)
        widest = max(widest, sum(_bytes(x) for x in kernel.storages if reads.get(x, True)))
        made |= kernel.written
        saved = (reread + 2 * sum(map(_bytes, private(members[:number], touches)))) * _BYTE
        whole += (work := _work(kernel))
        for units, slowdown in zip(spent, _slowdowns(kernel, depth, spent, target)):
            spent[units] += work * slowdown
            tiles, share = outer * -(-length // units), units / (outer * length)
            rounds = math.ceil(tiles / threads) + _STRAGGLING * (threads > 1)
            fitting = max(min(_CACHED_BYTES / (widest * share), 1), 0.3)
            fetches = threads if weights < _CACHED_BYTES else tiles
            gain = saved * fitting + (number - 1) * _BARRIER - (fetches - 1) * weights * _WEIGHT_BYTE
            gain -= spent[units] * share * rounds * threads - whole + tiles * number * _CALL
            if number > 1 and gain > found.gain:
                found = Choice(gain, number, units)
    return found
