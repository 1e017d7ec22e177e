"""Aligned memory that is used again, because fresh pages cost more than most kernels do."""

from __future__ import annotations

import bisect
import contextlib
import functools
import itertools
import weakref
from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from oarlock.devices.cpu.ir.layout import Layout, strides_of
from oarlock.devices.protocol import Buffer, Device
from oarlock.graph import Array, DType, TensorType, dtypes
from oarlock.process import forking, overlap

ALIGNMENT = 64
_PAGE = 4096
_SLACK, _LARGE, _HUGE = 32 << 20, 1 << 20, 1 << 30
_KEPT_IN_PLACE = 256 << 10
_WORTH_PACKING_TWICE = 64 << 20

_serials = itertools.count()


@functools.lru_cache(maxsize=1024)
def size_class(count: int) -> int:
    """The size of block for that many bytes: at most an eighth more."""
    step = max(ALIGNMENT, 1 << max(count.bit_length() - 4, 0))
    return max(-(-count // step), 1) * step


def pack(byte_counts: Sequence[int], lives: Sequence[Sequence[int]]) -> tuple[list[int], int]:
    """An offset for each block, such that blocks alive together do not overlap; and the total size.

    A life is a first and a last step.
    """
    forwards = _first_fit(byte_counts, lives)
    if forwards[1] < _WORTH_PACKING_TWICE:
        return forwards
    # Where blocks grow towards the end, as in a decoder of images, the early ones leave holes that none fits.
    backwards = _first_fit(byte_counts, [(-last, -first) for first, last in lives])
    return min(forwards, backwards, key=lambda packing: packing[1])


def _first_fit(byte_counts: Sequence[int], lives: Sequence[Sequence[int]]) -> tuple[list[int], int]:
    """In the order of their first steps, blocks take the lowest gap that is wide enough."""
    ending: dict[int, list[tuple[int, int]]] = defaultdict(list)
    taken: list[tuple[int, int]] = []
    offsets = [0] * len(lives)
    total, now = 0, min((life[0] for life in lives), default=0)
    for number in sorted(range(len(lives)), key=lambda n: lives[n][0]):
        for step in range(now, lives[number][0]):
            for block in ending.pop(step, ()):
                del taken[bisect.bisect_left(taken, block)]
        now = lives[number][0]
        size = -(-max(byte_counts[number], 1) // ALIGNMENT) * ALIGNMENT
        if size % _PAGE == 0:
            size += 5 * ALIGNMENT  # streams a whole number of pages apart fight over cache sets
        start = 0
        for begin, end in taken:
            if begin - start >= size:
                break
            start = end
        bisect.insort(taken, (start, start + size))
        ending[lives[number][1]].append((start, start + size))
        offsets[number], total = start, max(total, start + size)
    return offsets, total


class _Lease(weakref.ref["Block"]):
    """Joins the spares when its block goes. It runs no Python for that, as `__del__` would drop Ctrl-C."""

    __slots__ = ("address", "memory")
    memory: NDArray[np.uint8]
    address: int


class _Pool:
    """Keeps freed memory, up to half again as much in all as was ever in use at once, or a gigabyte more."""

    def __init__(self) -> None:
        self.free: dict[int, list[_Lease]] = {}  # in the order of their last miss
        self.leases: dict[int, _Lease] = {}  # by address; this keeps each alive for longer than its block
        self.lock = forking.new_lock()  # for all but taking a spare
        self._owned = self._peak = 0

    def find(self, size: int) -> tuple[NDArray[np.uint8], int]:
        """For a size with no spare. When sizes keep changing, a few large blocks must serve for them all."""
        larger = [n for n in list(self.free) if size < n <= 2 * size] if size >= _LARGE else []
        for count in sorted(larger):
            with contextlib.suppress(LookupError):
                spare = self.free[count].pop()
                return spare.memory, spare.address
        return self._grow(size)

    def _grow(self, size: int) -> tuple[NDArray[np.uint8], int]:
        if size >= _HUGE:
            _arenas.clear()  # idle ones become spares, which can make room
        self.free[size] = self.free.pop(size, [])
        spare = [(n, blocks) for n, blocks in list(self.free.items()) if blocks]
        peak = max(self._peak, self._owned - sum(n * len(blocks) for n, blocks in spare) + size)
        most = peak + min(peak // 2, _HUGE) + _SLACK - size
        for _, blocks in itertools.takewhile(lambda _: self._owned > most, spare):
            with contextlib.suppress(IndexError):
                while self._owned > most:
                    self.forget(blocks.pop())
        stagger = ALIGNMENT * (next(_serials) % 32 if size >= 1 << 16 else 0)  # see `pack`
        try:
            raw = np.empty(size + stagger + ALIGNMENT, np.uint8)
        except MemoryError:
            raise MemoryError(f"the cpu device cannot get {size / 2**30:,.1f} GiB more of memory") from None
        start = -raw.ctypes.data % ALIGNMENT + stagger
        self._owned, self._peak = self._owned + size, peak
        return raw[start : start + size], raw.ctypes.data + start

    def forget(self, holder: Block | _Lease) -> None:
        """Lets its memory go back to the system."""
        self._owned -= holder.memory.size
        del self.leases[holder.address]


_pool = _Pool()


def peak_bytes() -> int:
    """The most that blocks have taken at once."""
    return _pool._peak


class Block:
    """Memory that returns to the pool when the last reference to it goes."""

    __slots__ = ("__weakref__", "address", "memory")

    def __init__(self, size: int) -> None:
        try:
            spares = _pool.free[size]
            spare = spares.pop()
            memory, address = spare.memory, spare.address
        except LookupError:
            with _pool.lock:
                memory, address = _pool.find(size)
                spares = _pool.free[memory.size]
        lease = _Lease(self, spares.append)
        self.memory = lease.memory = memory
        self.address = lease.address = address
        _pool.leases[address] = lease


_arenas: list[Block] = []  # one for each run that has been going on at once


def take_arena(size: int) -> Block:
    """Working memory of at least that size. Runs of all sizes share it, in turn."""
    try:
        arena = _arenas.pop()
    except IndexError:
        return Block(size)
    if arena.memory.size >= size:
        return arena
    with _pool.lock:
        _pool.forget(arena)
    del arena
    return Block(size)


give_arena = _arenas.append


class CpuBuffer(Buffer):
    __slots__ = ("address", "block", "serial")
    layout: Layout

    def __init__(self, device: Device, block: Block, type: TensorType, layout: Layout, shared: bool) -> None:
        self.device, self.block, self.type, self.layout, self.shared = device, block, type, layout, shared
        self.address, self.serial = block.address, next(_serials)

    def array(self) -> Array:
        if self.layout is None:
            return np.ndarray(self.type.shape, self.type.dtype.numpy, self.block.memory)
        itemsize, shape = self.type.dtype.itemsize, self.type.shape
        strides = [stride * itemsize for stride in strides_of(shape, self.layout)]
        return np.ndarray(shape, self.type.dtype.numpy, self.block.memory, 0, strides)


class PromisedBuffer(CpuBuffer):
    """A result of a run that was started, and may not have ended."""

    __slots__ = ("run",)
    run: int

    def array(self) -> Array:
        if self.run == overlap.started:
            overlap.finish()
        return super().array()


def aligned_empty(count: int, dtype: DType) -> Array:
    """For a large result, which may be a parameter that compiled code will read in place."""
    spare = np.empty(count * dtype.itemsize + ALIGNMENT, np.uint8)
    start = -spare.ctypes.data % ALIGNMENT
    # Through a `memoryview`, so that its `base` is an array that it fills.
    exact: Array = np.frombuffer(spare.data[start : start + count * dtype.itemsize], np.uint8).view(
        dtype.numpy
    )
    return exact


def memory_order(array: Array) -> list[int]:
    """The axes, from the slowest in memory to the fastest."""
    return sorted(range(array.ndim), key=lambda axis: -array.strides[axis])


def _dense_layout(array: Array) -> Layout | Literal[False]:
    if array.flags.c_contiguous:
        return None
    order = memory_order(array)
    return array.transpose(order).flags.c_contiguous and tuple([n for n in order if array.shape[n] > 1])


class _ForeignBlock(Block):
    """The memory of a dense array that NumPy has made."""

    __slots__ = ()

    def __init__(self, array: Array) -> None:
        self.memory = array.ravel("K").view(np.uint8)
        self.address = self.memory.ctypes.data


def lent(device: Device, array: Array) -> CpuBuffer:
    """For compiled code to read during one call. Only an array with gaps is copied."""
    if (layout := _dense_layout(array)) is False:
        array, layout = np.ascontiguousarray(array), None
    return CpuBuffer(device, _ForeignBlock(array), TensorType(dtypes.of(array), array.shape), layout, True)


class ArrayBuffer(CpuBuffer):
    """A result of the direct tier. It gets a block only when compiled code asks for one."""

    __slots__ = ("_array", "_block")

    def __init__(self, device: Device, array: Array, type: TensorType, layout: Layout = None) -> None:
        self.device, self.type, self.layout, self.shared = device, type, layout, False
        self._array, self.serial = array, next(_serials)
        self._block: Block | None = None

    @staticmethod
    def over(device: Device, array: Array, type: TensorType, holder: CpuBuffer | None) -> ArrayBuffer | None:
        """Without a copy, if the array fills its memory. `holder` is a buffer that has that memory too."""
        if holder is not None:
            fills = array.nbytes == holder.type.nbytes
        else:
            fills = array.base is None or getattr(array.base, "nbytes", None) == array.nbytes
        if not fills or not array.flags.writeable or (layout := _dense_layout(array)) is False:
            return None
        buffer = ArrayBuffer(device, array, type, layout)
        if holder is not None:  # a block of the pool must stay out of it for as long as the array is used
            buffer._block = holder._block if isinstance(holder, ArrayBuffer) else holder.block
        return buffer

    def array(self) -> Array:
        return self._array

    def _blocked(self) -> Block:
        """A small array moves to aligned memory. A large one stays, as its copy would be a stall."""
        with _pool.lock:
            if self._block is None:
                array = self._array
                if array.nbytes >= _KEPT_IN_PLACE:
                    self._block = _ForeignBlock(array)
                else:
                    block = Block(size_class(array.nbytes))
                    moved = CpuBuffer(self.device, block, self.type, self.layout, False).array()
                    moved[...] = array
                    self._block, self._array = block, moved
            return self._block

    @property
    def block(self) -> Block:  # type: ignore[override]
        return self._block or self._blocked()

    @property
    def address(self) -> int:  # type: ignore[override]
        return (self._block or self._blocked()).address
