"""Gives each buffer of the `cpu` device pages of its own, between two that may not be touched.

A buffer lies flush with one of its two guards, so that a stray access of even one byte on that side kills the
process. New memory is filled with NaN, so that reading what was never written shows as well.
"""

import ctypes
import mmap
from typing import NamedTuple

import numpy as np

from oarlock.devices.cpu import device
from oarlock.devices.cpu.run import derived, executable, schedule, threads

SIDES = ("start", "end")
PAGE = mmap.PAGESIZE
_protect = ctypes.CDLL(None, use_errno=True).mprotect
_protect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


class Windows(NamedTuple):
    """A range of memory of which only some parts, each an offset and a size, may be touched."""

    size: int
    parts: list[tuple[int, int]]


def _whole_pages(size):
    return -(-size // PAGE) * PAGE


def _spread(sizes, side, start=0):
    parts = []
    for size in sizes:
        room = _whole_pages(size)
        parts.append((start + PAGE + (room - size if side == "end" else 0), size))
        start += PAGE + room
    return Windows(start + PAGE, parts)


class GuardedBlock:
    def __init__(self, windows):
        self.memory = np.frombuffer(mmap.mmap(-1, windows.size, mmap.MAP_PRIVATE), np.uint8)
        self.address = self.memory.ctypes.data
        self._allow(0, windows.size, 0)
        for offset, size in windows.parts:
            first = offset // PAGE * PAGE
            self._allow(first, _whole_pages(offset + size) - first, mmap.PROT_READ | mmap.PROT_WRITE)
            self.memory[offset : offset + size] = 0xFF

    def _allow(self, offset, size, access):
        if size and _protect(self.address + offset, size, access):  # QEMU refuses an empty range
            raise OSError(ctypes.get_errno(), "mprotect")


def install(monkeypatch, side):
    """Only plans that are bound from now on are guarded."""
    bind = schedule.Program.bind

    def block(size):
        if isinstance(size, Windows):
            return GuardedBlock(size)
        lone = GuardedBlock(windows := _spread([size], side))
        ((offset, _),) = windows.parts
        lone.memory, lone.address = lone.memory[offset : offset + size], lone.address + offset
        return lone

    def guarded_bind(program, symbols):
        packed = []  # the arena, and then each group's scratch memory

        def pack(sizes, lives):
            if not packed or not sizes:
                packed.append(windows := _spread(sizes, side) if sizes else Windows(0, []))
                return [offset for offset, _ in windows.parts], windows.size
            # The runner writes a cache tile's number at offset 0. All groups' other blocks must stay apart.
            rest = _spread(sizes[1:], side, max([PAGE, *(earlier.size for earlier in packed[1:])]))
            packed.append(windows := Windows(rest.size, [(0, sizes[0]), *rest.parts]))
            return [offset for offset, _ in windows.parts], windows.size - schedule._SCRATCH_GAP

        bound = bind(program, symbols, pack)
        if bound is not None:
            arena, *scratches = packed
            each = max((scratch.size for scratch in scratches), default=0)
            starts = [arena.size + each * thread for thread in range(threads.count())]
            own = [(start + at, size) for start in starts for x in scratches for at, size in x.parts]
            bound._arena_size = Windows(bound._arena_size + PAGE, arena.parts + own)
        return bound

    monkeypatch.setattr(schedule.Program, "bind", guarded_bind)
    monkeypatch.setattr(device, "_type_and_size", device._type_and_size.__wrapped__)
    monkeypatch.setattr(executable, "take_arena", block)
    monkeypatch.setattr(executable, "give_arena", lambda arena: None)
    for module in derived, device, executable:
        monkeypatch.setattr(module, "Block", block)
        monkeypatch.setattr(module, "size_class", int)
