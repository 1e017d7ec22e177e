"""Runs a program for one set of sizes: all that is left is to find memory and enter native code."""

from __future__ import annotations

import ctypes
import itertools
import operator
import struct
import time
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

from oarlock.devices import observation
from oarlock.devices.cpu.fields import Layout
from oarlock.devices.cpu.native import threads
from oarlock.devices.cpu.native.jit import Code
from oarlock.devices.cpu.native.memory import Block, CpuBuffer, size_class
from oarlock.devices.protocol import Buffer, Device
from oarlock.graph import Node, TensorType
from oarlock.ops.indexing import CheckFailedError

_SHARED_WORK = 60_000  # below this, handing out tasks costs more than it saves
_STRETCH_WORK = 2_000_000_000  # between returns to Python, which is where Ctrl-C is noticed

_serial = operator.attrgetter("serial")


class Step(NamedTuple):
    name: str
    loops: tuple[list[int], list[int]]
    code: Code
    arguments: list[int]
    tasks: int
    work: int


class Findings(NamedTuple):
    """Where in the arena a check leaves whether it failed, the bad value and the limit."""

    node: Node
    offsets: list[int]


class Output(NamedTuple):
    block: int  # counted through the inputs and on through the new blocks
    type: TensorType
    layout: Layout
    shared: bool


# For each program, the results of its cached steps, kept for as long as the first parameter that they read.
_caches: weakref.WeakKeyDictionary[Any, weakref.WeakKeyDictionary[Buffer, tuple[list[int], Block]]]
_caches = weakref.WeakKeyDictionary()


class NativeExecutable:
    def __init__(
        self,
        device: Device,
        program: object,
        steps: Sequence[Step],
        cached_steps: int,
        parameters: Sequence[int],
        checks: Sequence[Findings],
        checked: int,
        arena_bytes: int,
        cache_bytes: int,
        fresh_bytes: Sequence[int],
        inputs: int,
        number_format: str,
        outputs: Sequence[Output],
    ) -> None:
        self._device, self._steps, self._checks, self._checked, self._outputs = (
            device,
            steps,
            checks,
            checked,
            outputs,
        )
        self._cached_steps, self._parameters = cached_steps, parameters
        self._cache = _caches.setdefault(program, weakref.WeakKeyDictionary())
        self._arena_size, self._cache_size = size_class(arena_bytes), size_class(cache_bytes)
        self._fresh_sizes = [size_class(count) for count in fresh_bytes]
        self._frame = struct.Struct(f"{2 + inputs + len(fresh_bytes)}q{number_format}").pack
        self._viewed = [output.block for output in outputs if output.shared and output.block < inputs]
        self._table = threads.StepTable(
            [(step.code.address, step.tasks, step.work >= _SHARED_WORK, step.arguments) for step in steps]
        )
        # Once inputs may have been overwritten, an interruption could not leave them whole.
        overwriting = (output.block + 2 for output in outputs if output.block < inputs and not output.shared)
        slots = set(overwriting)
        stops, work = {cached_steps, len(steps), *([checked] if checks else [])}, 0
        for number, step in enumerate(steps):
            work += step.work
            if work > _STRETCH_WORK and not (
                slots and number >= checked and not slots.isdisjoint(step.arguments[::2])
            ):
                stops.add(number)
                work = 0
        self._stretches = list(itertools.pairwise(sorted(stop for stop in stops if stop >= cached_steps)))

    def __call__(self, buffers: Sequence[Any], numbers: Sequence[Any]) -> list[Buffer]:
        blocks = [buffer.block for buffer in buffers]
        blocks += map(Block, self._fresh_sizes)
        arena = cache = Block(self._arena_size)
        stamp = None
        if self._parameters:
            stamp = [buffers[position].serial for position in self._parameters]
            known, cache = self._cache.get(buffers[self._parameters[0]], (None, cache))
            if known == stamp:
                stamp = None
            else:
                cache = Block(self._cache_size)
        frame = self._frame(arena.address, cache.address, *[block.address for block in blocks], *numbers)
        run = self._run_timed if observation.watching else self._table.run
        if stamp is not None:
            run(0, self._cached_steps, frame)
            self._cache[buffers[self._parameters[0]]] = stamp, cache
        for first, last in self._stretches:
            run(first, last, frame)
            if last == self._checked:
                self._raise_findings(arena)
        for position in self._viewed:
            buffers[position].shared = True
        return [
            CpuBuffer(self._device, blocks[block], type, layout, shared)
            for block, type, layout, shared in self._outputs
        ]

    def _run_timed(self, first: int, last: int, frame: bytes) -> None:
        for number, step in enumerate(self._steps[first:last], first):
            started = time.perf_counter()
            self._table.run(number, number + 1, frame)
            seconds = time.perf_counter() - started
            extents, reduced = step.loops
            observation.note_kernel(f"{step.name} {extents}{f' over {reduced}' if reduced else ''}", seconds)

    def _raise_findings(self, arena: Block) -> None:
        for node, offsets in self._checks:
            if ctypes.c_int64.from_address(arena.address + offsets[0]).value:
                value, limit = (ctypes.c_int64.from_address(arena.address + at).value for at in offsets[1:])
                raise CheckFailedError(node.attrs, value, limit, node.origin)
