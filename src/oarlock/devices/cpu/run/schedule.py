"""A compiled program as plain data, and its binding to one set of sizes."""

from __future__ import annotations

import functools
import math
import textwrap
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from oarlock.devices.cpu.codegen.runner import ARENA, CACHE, FIRST_INPUT
from oarlock.devices.cpu.native.jit import Code
from oarlock.devices.cpu.native.memory import ALIGNMENT, pack
from oarlock.devices.cpu.run import threads
from oarlock.devices.cpu.run.executable import Account, CheckFlags, NativeExecutable, Outline, Output, Step
from oarlock.devices.protocol import Compiled, Device, Executable
from oarlock.graph import Graph, SizeScope, TensorType, sizes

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
    """One kernel, or a loop of them. The turns of a loop with scratch memory are bands."""

    calls: list[Launch]
    turns: Formula | None = None
    scratch: list[Block] | None = None


class Schedule(NamedTuple):
    groups: list[Group]
    formulas: list[str]  # those that binding needs
    guards: list[str]
    arena: list[Block]
    cache: list[Block]
    fresh: list[Formula]  # the bytes of each new output
    outputs: list[tuple[int, list[int] | None, bool]]  # each one's block, layout and whether it is shared
    checks: list[tuple[int, list[int]]]  # each one's node, and the blocks of its findings
    # These are as in `Outline`.
    inputs: int
    number_format: str
    cached_steps: int
    parameters: list[int]
    checked: int
    overwriting: int


def formula(size: Any) -> Formula:
    return size if isinstance(size, int) else sizes.source(size)


def _account(calls: Sequence[Launch], bands: Formula, symbols: dict[str, int]) -> Account:
    value = functools.partial(sizes.evaluate_source, symbols=symbols)
    multiply_adds = moved = 0
    for call in calls:
        extents, reduced = ([value(x) for x in loops] for loops in (call.extents, call.reduced))
        loops, times = extents + reduced, value(bands)
        multiply_adds += times * math.prod(loops) * call.multiplies
        for size, itemsize, accesses in call.traffic:
            touched = times * sum(math.prod(loops[n] for n in axes) for axes in accesses)
            moved += min(touched, value(size)) * itemsize
    title = f"{' > '.join(call.name for call in calls if call.name)} {extents}"
    title += f" over {reduced}" if reduced else ""
    return Account(title if len(calls) == 1 else f"{title} in {times} bands", multiply_adds, moved)


class Program(Compiled):
    def __init__(
        self, device: Device, graph: Graph, scope: SizeScope, plan: Schedule, code: Mapping[str, Code]
    ) -> None:
        self._plan, self._symbols, self._code = plan, scope.symbols, code
        self._types = [(y.dtype, [formula(size) for size in y.shape]) for y in graph.outputs]
        self._checks = [(graph.nodes[number], blocks) for number, blocks in plan.checks]
        self._outline = Outline(device, weakref.WeakKeyDictionary(), *plan[-6:])
        self._evaluate = scope.evaluator(plan.formulas, plan.guards)

    def bind(self, symbols: Sequence[int], pack: Packing = pack) -> Executable | None:
        plan, values = self._plan, self._evaluate(*symbols)
        if values is None:
            return None
        known: Any = dict(zip(plan.formulas, values)).get  # a number stands for itself
        named = dict(zip(self._symbols, symbols))

        def packed(blocks: Sequence[Block]) -> tuple[list[int], int]:
            return pack([known(size, size) for size, _, _ in blocks], [block[1:] for block in blocks])

        (in_arena, arena_bytes), (in_cache, cache_bytes) = packed(plan.arena), packed(plan.cache)
        offsets = {ARENA: in_arena, CACHE: in_cache}

        def entry(call: Launch) -> threads.Entry:
            arguments: list[int] = []
            for slot, block in call.places:
                arguments += max(slot, 0), offsets[slot][block] if slot < FIRST_INPUT else 0
            arguments += map(known, call.sizes)
            shared = known(call.work, call.work) >= _SHARED_WORK
            return threads.Entry(
                self._code[call.text].address, known(call.tasks, call.tasks), shared, arguments
            )

        # All bands use the same scratch memory, after the rest of the arena, so it stays with its core.
        scratches = [packed(group.scratch or ()) for group in plan.groups]
        each = max((size for _, size in scratches), default=0)
        each += each and _SCRATCH_GAP
        steps = []
        for (calls, turns, scratch), (offsets[SCRATCH], _) in zip(plan.groups, scratches):
            entries, count = [entry(call) for call in calls], known(turns, turns) or 1
            work = count * sum(known(call.work, call.work) for call in calls)
            if scratch:
                head = threads.Entry(0, count, work >= _SHARED_WORK, (arena_bytes, each), len(calls))
                steps.append(Step([head, *entries], work, [functools.partial(_account, calls, count, named)]))
                continue
            if turns is not None:
                entries[-1] = entries[-1]._replace(length=len(calls), turns=count)
            steps.append(
                Step(entries, work, [functools.partial(_account, [x], 1, named) for x in calls], count)
            )
        checks = [CheckFlags(node, [in_arena[n] for n in blocks]) for node, blocks in self._checks]
        types = [TensorType(dtype, tuple(map(known, shape, shape))) for dtype, shape in self._types]
        outputs = [
            Output(block, type, tuple(layout) if layout else None, shared)
            for type, (block, layout, shared) in zip(types, plan.outputs)
        ]
        blocks = [arena_bytes + each * threads.count(), cache_bytes, *map(known, plan.fresh, plan.fresh)]
        return NativeExecutable(self._outline, steps, checks, outputs, blocks, self._code)

    def listing(self) -> str:
        parts = []
        for step, (calls, turns, scratch) in enumerate(self._plan.groups):
            note = "" if turns is None else f" (in each of {turns} {'bands' if scratch else 'turns'})"
            note = " (cached)" if step < self._plan.cached_steps else note
            parts += [f"{call.name or 'locate'}{note}:\n{textwrap.indent(call.text, '  ')}" for call in calls]
        return "\n".join(parts)
