"""A compiled program as plain data, and its binding to one set of sizes."""

from __future__ import annotations

import functools
import itertools
import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from oarlock.devices.cpu.codegen.runner import ARENA, FIRST_INPUT
from oarlock.devices.cpu.native.jit import Code
from oarlock.devices.cpu.native.memory import ALIGNMENT, pack
from oarlock.devices.cpu.run import threads
from oarlock.devices.cpu.run.derived import DerivedForms, Form
from oarlock.devices.cpu.run.executable import (
    CheckFlags,
    KernelStats,
    NativeExecutable,
    Output,
    ProgramInfo,
)
from oarlock.devices.cpu.run.placement import Packing, Placer
from oarlock.devices.cpu.run.steps import Entry, Step, StepTemplate
from oarlock.devices.cpu.run.words import Template, as_words
from oarlock.devices.protocol import Compiled, Device, Executable
from oarlock.graph import DType, Graph, Node, Size, SizeScope, TensorType, evaluation, sizes

Formula = int | str  # a size, as `sizes.source` writes it
Block = tuple[Formula, int, int]  # its bytes, and the first and the last kernel that need it
Place = tuple[int, int]  # a slot of the frame, and the number of a block there
SCRATCH = -1  # in place of a slot

_SCRATCH_GAP = 2 * ALIGNMENT  # so that two threads never share a pair of cache lines
_SCRATCH_MEMORY = "start of scratch", "scratch of each thread"


class Launch(NamedTuple):
    name: str
    text: str  # finds its code
    places: list[Place]
    sizes: list[Formula]
    tasks: Formula
    work: Formula
    extents: list[Formula]
    reduced: list[Formula]
    multiplies: bool
    traffic: list[tuple[Formula, int, list[list[int]]]]  # a storage's size, item size and each access's axes


class Group(NamedTuple):
    """One kernel, or a loop of them. A loop with scratch memory runs over cache tiles."""

    launches: list[Launch]
    iterations: Formula | None = None
    scratch: list[Block] | None = None


class Schedule(NamedTuple):
    groups: list[Group]
    formulas: list[str]  # those that binding needs
    guards: list[str]
    arena: list[Block]
    forms: list[Form]
    fresh: list[Formula]  # the bytes of each new output
    outputs: list[tuple[int, list[int] | None, bool]]  # each one's block, layout and whether it is shared
    checks: list[tuple[int, list[int]]]  # each one's node, and the blocks of its flags
    # These are as in `ProgramInfo`.
    inputs: int
    number_format: str
    cached_steps: int
    checked: int
    overwriting: int


def formula(size: Size) -> Formula:
    return size if isinstance(size, int) else sizes.source(size)


def _stats(launches: Sequence[Launch], tiles: Formula, symbols: dict[str, int]) -> KernelStats:
    value = functools.partial(evaluation.evaluate_source, symbols=symbols)
    multiply_adds = moved = 0
    for launch in launches:
        extents, reduced = ([value(x) for x in loops] for loops in (launch.extents, launch.reduced))
        loops, times = extents + reduced, value(tiles)
        multiply_adds += times * math.prod(loops) * launch.multiplies
        for size, itemsize, accesses in launch.traffic:
            touched = times * sum(math.prod(loops[n] for n in axes) for axes in accesses)
            moved += min(touched, value(size)) * itemsize
    title = f"{' > '.join(x.name for x in launches if x.name)} {extents}"
    title += f" over {reduced}" if reduced else ""
    return KernelStats(
        title if len(launches) == 1 else f"{title} in {times} cache tiles", multiply_adds, moved
    )


def _step_stats(groups: Sequence[Group], symbols: dict[str, int], step: int) -> list[tuple[int, KernelStats]]:
    """A whole chain in cache tiles counts as one entry."""
    launches, iterations, scratch = groups[step]
    count = evaluation.evaluate_source(iterations or 1, symbols) or 1
    if scratch:
        return [(0, _stats(launches, count, symbols))]
    return [*enumerate(_stats([launch], 1, symbols) for launch in launches)] * count


class _Templates:
    """What binding fills in, from the formulas, the offsets of blocks, and `_SCRATCH_MEMORY`."""

    def __init__(self, schedule: Schedule, code: Mapping[str, Code]) -> None:
        areas = [schedule.arena, *(group.scratch for group in schedule.groups if group.scratch)]
        self.lives = [[block[1:] for block in area] for area in areas]
        self.placer = Placer(self.lives, pack)
        offsets = [[f"block {m} of {n}" for m in range(len(area))] for n, area in enumerate(areas)]
        names = {x: n for n, x in enumerate(itertools.chain(schedule.formulas, *offsets, _SCRATCH_MEMORY))}
        self.block_sizes = Template([size for area in areas for size, _, _ in area], names)
        scratches, by_slot = iter(offsets[1:]), {ARENA: offsets[0]}

        def entry(launch: Launch) -> Entry:
            arguments: list[Formula] = []
            for slot, block in launch.places:
                arguments += max(slot, 0), by_slot[slot][block] if slot < FIRST_INPUT else 0
            return Entry(code[launch.text].address, launch.tasks, launch.work, arguments + launch.sizes)

        steps = []
        for launches, iterations, scratch in schedule.groups:
            by_slot[SCRATCH] = next(scratches) if scratch else []
            entries = [entry(launch) for launch in launches]
            if scratch:
                entries.insert(0, Entry(0, 0, 0, _SCRATCH_MEMORY, len(launches)))
            elif iterations is not None:
                entries[-1] = entries[-1]._replace(length=len(launches), iterations=iterations)
            steps.append(Step(entries, iterations or 1))
        self.steps = StepTemplate(steps, names)


class Interface(NamedTuple):
    """What a program needs to know of its graph, as plain data."""

    symbols: int
    guards: list[str]
    outputs: list[tuple[DType, list[Formula]]]
    checks: list[Node]  # without their operands and results

    @staticmethod
    def of(graph: Graph, scope: SizeScope, schedule: Schedule) -> Interface:
        outputs = [(y.dtype, [formula(size) for size in y.shape]) for y in graph.outputs]
        checks = [replace(graph.nodes[number], inputs=(), outputs=()) for number, _ in schedule.checks]
        return Interface(len(scope.symbols), [*scope.guards, *schedule.guards], outputs, checks)


class Program(Compiled):
    def __init__(
        self, device: Device, interface: Interface, schedule: Schedule, code: Mapping[str, Code]
    ) -> None:
        self.parts = interface, schedule, code  # from which another process can make it
        scope = SizeScope()
        for _ in range(interface.symbols):
            scope.symbol()
        self._schedule, self._symbols, self._code = schedule, scope.symbols, code
        self._types = interface.outputs
        self._checks = [(node, blocks) for node, (_, blocks) in zip(interface.checks, schedule.checks)]
        forms = DerivedForms([Form(*form) for form in schedule.forms]) if schedule.forms else None
        self._info = ProgramInfo(device, forms, *schedule[-5:])
        self._evaluate = scope.evaluator(schedule.formulas, interface.guards)

    @functools.cached_property
    def _templates(self) -> _Templates:
        return _Templates(self._schedule, self._code)

    def bind(self, symbols: Sequence[int], pack: Packing | None = None) -> Executable | None:
        """With a `pack` of the caller's own, each block gets exactly its size."""
        schedule, values = self._schedule, self._evaluate(*symbols)
        if values is None:
            return None
        templates, evaluated, words = self._templates, dict(zip(schedule.formulas, values)), as_words(values)

        def known(size: Formula) -> int:
            return size if isinstance(size, int) else evaluated[size]

        placer, block_sizes = (
            Placer(templates.lives, pack) if pack else templates.placer,
            templates.block_sizes,
        )
        _, offsets, (arena_bytes, *scratches) = placer.place(block_sizes.filled(words), block_sizes.varying)
        # All cache tiles use the same scratch memory, at the arena's end, so it stays with its core.
        each = max(scratches) + _SCRATCH_GAP if scratches else 0
        table, works = templates.steps.bind(np.concatenate([words, offsets, as_words([arena_bytes, each])]))
        stats = functools.partial(_step_stats, schedule.groups, dict(zip(self._symbols, symbols)))
        checks = [CheckFlags(node, offsets[blocks].tolist()) for node, blocks in self._checks]
        outputs = [
            Output(
                block, TensorType(dtype, tuple(map(known, shape))), tuple(layout) if layout else None, shared
            )
            for (dtype, shape), (block, layout, shared) in zip(self._types, schedule.outputs)
        ]
        blocks = [arena_bytes + each * threads.count(), *map(known, schedule.fresh)]
        return NativeExecutable(self._info, table, works, stats, checks, outputs, blocks, self._code)

    def listing(self) -> str:
        parts = []
        for step, (launches, count, scratch) in enumerate(self._schedule.groups):
            note = f" (in each of {count} {'cache tiles' if scratch else 'iterations'})"
            note = " (cached)" if step < self._schedule.cached_steps else "" if count is None else note
            parts += [f"{x.name or 'locate'}{note}:\n{textwrap.indent(x.text, '  ')}" for x in launches]
        return "\n".join(parts)
