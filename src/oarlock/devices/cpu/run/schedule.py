"""A compiled program as plain data, and its binding to one set of sizes."""

from __future__ import annotations

import functools
import math
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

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
    Step,
)
from oarlock.devices.protocol import Compiled, Device, Executable
from oarlock.graph import DType, Graph, Node, Size, SizeScope, TensorType, sizes

Formula = int | str  # a size, as `sizes.source` writes it
Block = tuple[Formula, int, int]  # its bytes, and the first and the last kernel that need it
Place = tuple[int, int]  # a slot of the frame, and the number of a block there
Packing = Callable[[Sequence[int], Sequence[Sequence[int]]], tuple[list[int], int]]
SCRATCH = -1  # in place of a slot

_SHARED_WORK = 60_000  # below this, handing out tasks costs more than it saves
_SCRATCH_GAP = 2 * ALIGNMENT  # so that two threads never share a pair of cache lines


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
    value = functools.partial(sizes.evaluate_source, symbols=symbols)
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

    def bind(self, symbols: Sequence[int], pack: Packing = pack) -> Executable | None:
        schedule, values = self._schedule, self._evaluate(*symbols)
        if values is None:
            return None
        evaluated = dict(zip(schedule.formulas, values))
        stats = functools.partial(_stats, symbols=dict(zip(self._symbols, symbols)))

        def known(size: Formula) -> int:
            return size if isinstance(size, int) else evaluated[size]

        def packed(blocks: Sequence[Block]) -> tuple[list[int], int]:
            return pack([known(size) for size, _, _ in blocks], [block[1:] for block in blocks])

        in_arena, arena_bytes = packed(schedule.arena)
        offsets = {ARENA: in_arena}

        def entry(launch: Launch) -> threads.Entry:
            arguments: list[int] = []
            for slot, block in launch.places:
                arguments += max(slot, 0), offsets[slot][block] if slot < FIRST_INPUT else 0
            arguments += map(known, launch.sizes)
            shared = known(launch.work) >= _SHARED_WORK
            return threads.Entry(self._code[launch.text].address, known(launch.tasks), shared, arguments)

        # All cache tiles use the same scratch memory, at the arena's end, so it stays with its core.
        scratches = [packed(group.scratch or ()) for group in schedule.groups]
        each = max((size for _, size in scratches), default=0)
        each += each and _SCRATCH_GAP
        steps = []
        for (launches, iterations, scratch), (offsets[SCRATCH], _) in zip(schedule.groups, scratches):
            entries, count = [entry(launch) for launch in launches], known(iterations or 1) or 1
            work = count * sum(known(launch.work) for launch in launches)
            if scratch:
                head = threads.Entry(0, count, work >= _SHARED_WORK, (arena_bytes, each), len(launches))
                steps.append(Step([head, *entries], work, [functools.partial(stats, launches, count)]))
                continue
            if iterations is not None:
                entries[-1] = entries[-1]._replace(length=len(launches), iterations=count)
            steps.append(Step(entries, work, [functools.partial(stats, [x], 1) for x in launches], count))
        checks = [CheckFlags(node, [in_arena[n] for n in blocks]) for node, blocks in self._checks]
        types = [TensorType(dtype, tuple(map(known, shape))) for dtype, shape in self._types]
        outputs = [
            Output(block, type, tuple(layout) if layout else None, shared)
            for type, (block, layout, shared) in zip(types, schedule.outputs)
        ]
        blocks = [arena_bytes + each * threads.count(), *map(known, schedule.fresh)]
        return NativeExecutable(self._info, steps, checks, outputs, blocks, self._code)

    def listing(self) -> str:
        parts = []
        for step, (launches, count, scratch) in enumerate(self._schedule.groups):
            note = f" (in each of {count} {'cache tiles' if scratch else 'iterations'})"
            note = " (cached)" if step < self._schedule.cached_steps else "" if count is None else note
            parts += [f"{x.name or 'locate'}{note}:\n{textwrap.indent(x.text, '  ')}" for x in launches]
        return "\n".join(parts)
