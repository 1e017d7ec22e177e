"""Runs a program for one set of sizes: all that is left is to find memory and enter native code."""

from __future__ import annotations

import ctypes
import functools
import itertools
import struct
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from oarlock.devices import observation
from oarlock.devices.cpu.codegen.runner import ARENA
from oarlock.devices.cpu.ir.layout import Layout
from oarlock.devices.cpu.native.memory import (
    Block,
    CpuBuffer,
    PromisedBuffer,
    give_arena,
    size_class,
    take_arena,
)
from oarlock.devices.cpu.run import threads
from oarlock.devices.cpu.run.derived import DerivedForms
from oarlock.devices.cpu.run.words import LIMIT
from oarlock.devices.protocol import Buffer, Device
from oarlock.graph import Node, TensorType
from oarlock.ops.indexing import CheckFailedError
from oarlock.process import interrupts, overlap

_SEGMENT_WORK = 2_000_000_000  # between returns to Python, which is where Ctrl-C is noticed
_OVERLAPPED_WORK = 2_000_000  # less is done before a worker has woken
_PINNED_BYTES = 256 << 10


class ProgramInfo(NamedTuple):
    """What holds for a program whatever its sizes."""

    device: Device
    forms: DerivedForms | None
    inputs: int
    number_format: str
    cached_steps: int  # the first steps, which make the derived forms
    checked: int  # the step before which all checks have run
    overwriting: int  # the first step that writes over an input


class KernelStats(NamedTuple):
    """What a step is called and how much it does, for those who watch."""

    title: str
    multiply_adds: int
    bytes: int


class CheckFlags(NamedTuple):
    """Where in the arena a check leaves whether it failed, the bad value and the limit."""

    node: Node
    offsets: list[int]


class Output(NamedTuple):
    block: int  # counted through the inputs and on through the new blocks
    type: TensorType
    layout: Layout
    shared: bool


def _segments(info: ProgramInfo, works: Sequence[float]) -> list[tuple[int, int]]:
    """There is no stop once an input has been overwritten: an interruption could not leave it whole."""
    stops = {info.cached_steps, max(info.checked, info.cached_steps), len(works)}
    if sum(works) > _SEGMENT_WORK:
        done = 0.0
        for step in range(info.cached_steps, info.overwriting):
            if (done := done + works[step]) > _SEGMENT_WORK:
                stops.add(step + 1)
                done = 0.0
    return list(itertools.pairwise(sorted(stops)))


def _run_some(run: Callable[[int, int, bytes], None], frame: bytes, steps: list[int], rest: bytes) -> None:
    """Steps that follow each other take one call."""
    for _, pairs in itertools.groupby(enumerate(steps), lambda pair: pair[1] - pair[0]):
        stretch = [step for _, step in pairs]
        run(stretch[0], stretch[-1] + 1, frame + rest)


class NativeExecutable:
    def __init__(
        self,
        info: ProgramInfo,
        table: threads.StepTable,
        works: Sequence[float],
        stats: Callable[[int], list[tuple[int, KernelStats]]],
        checks: Sequence[CheckFlags],
        outputs: Sequence[Output],
        byte_counts: Sequence[int],
        code: object,
    ) -> None:
        """`byte_counts` are those of the arena and each new output. `code` is kept loaded.

        `stats` gives the entries of a step, by their places in it, in the order in which they run.
        """
        if max(byte_counts) >= LIMIT:
            raise MemoryError("no machine could hold this plan's working memory")
        self._code = code
        self._info, self._stats, self._checks, self._outputs = info, stats, checks, outputs
        self._arena_size, *self._fresh_sizes = map(size_class, byte_counts)
        self._frame = struct.Struct(f"{len(byte_counts) + info.inputs}q{info.number_format}").pack
        self._viewed = [output.block for output in outputs if output.shared and output.block < info.inputs]
        self._table, self._segments = table, _segments(info, works)
        sure = max(info.checked, info.cached_steps)
        # The step from which a run cannot fail, if the rest is worth leaving to the workers.
        self._startable = sure if sum(works[sure:]) >= _OVERLAPPED_WORK else None

    def __call__(self, buffers: Sequence[Any], numbers: Sequence[complex]) -> list[Buffer]:
        device, forms, inputs, _, _, checked, overwriting = self._info
        words: list[Any] = [0]
        fresh = []
        for buffer in buffers:
            words.append(buffer.address)
        for size in self._fresh_sizes:
            fresh.append(block := Block(size))
            words.append(block.address)
        # The workers idle from here until this run begins. So what the last one held is let go of later.
        if earlier := overlap.running and overlap.running[:]:
            overlap.finish()
        arena = take_arena(self._arena_size)
        words[ARENA] = arena.address
        words += numbers
        frame = self._frame(*words)
        run = self._run_timed if observation.watching else self._table.run
        if forms is not None:
            frame += forms.known(buffers) or forms.made(buffers, functools.partial(_run_some, run, frame))
        started = 0
        for first, last in self._segments:
            if first == self._startable and threads.may_overlap() and not observation.watching:
                ended = functools.partial(give_arena, arena)
                started = self._table.start(first, frame, (self, arena, *buffers, *fresh), ended)
                break
            if last > overwriting:
                interrupts.hold()
            run(first, last, frame)
            if last == checked:
                self._raise_failed_check(arena)
        else:
            give_arena(arena)
        del earlier
        for position in self._viewed:
            buffers[position].shared = True
        results: list[Buffer] = []
        for n, type, layout, shared in self._outputs:
            block = buffers[n].block if n < inputs else fresh[n - inputs]
            if started:
                results.append(promised := PromisedBuffer(device, block, type, layout, shared))
                promised.run = started
            else:
                results.append(CpuBuffer(device, block, type, layout, shared))
        return results

    def pinned(
        self, buffers: Sequence[Any], numbers: Sequence[complex]
    ) -> tuple[Callable[[], None], list[Buffer]] | None:
        """What runs on those very buffers again and again, and the results that it overwrites each time.

        None unless the run is short, takes little memory, cannot fail and leaves its inputs as they are.
        """
        device, forms, inputs, _, _, _, overwriting = self._info
        if len(self._segments) != 1 or self._checks or overwriting < self._segments[0][1]:
            return None
        if self._arena_size + sum(self._fresh_sizes) > _PINNED_BYTES:
            return None
        holders: list[Any] = [Block(self._arena_size), *buffers, *map(Block, self._fresh_sizes)]
        frame = self._frame(*[holder.address for holder in holders], *numbers)
        if forms is not None:
            frame += forms.made(buffers, functools.partial(_run_some, self._table.run, frame))
        results: list[Buffer] = [
            CpuBuffer(device, buffers[n].block if n < inputs else holders[1 + n], type, layout, shared)
            for n, type, layout, shared in self._outputs
        ]
        run = functools.partial(self._table.run, *self._segments[0], frame)
        run.held = self, holders  # type: ignore[attr-defined]
        return run, results

    def _run_timed(self, first: int, last: int, frame: bytes) -> None:
        for number in range(first, last):
            for place, (title, multiply_adds, moved) in self._stats(number):
                started = time.perf_counter()
                self._table.run(number, number + 1, frame, place)
                observation.note_kernel(title, time.perf_counter() - started, multiply_adds, moved)

    def _raise_failed_check(self, arena: Block) -> None:
        for node, offsets in self._checks:
            if ctypes.c_int64.from_address(arena.address + offsets[0]).value:
                value, limit = (ctypes.c_int64.from_address(arena.address + at).value for at in offsets[1:])
                raise CheckFailedError(node.attrs, value, limit, node.origin)
